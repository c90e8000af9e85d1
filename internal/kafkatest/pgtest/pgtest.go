// Package pgtest runs a PostgreSQL server on loopback, with its default settings, for tests and harnesses.
package pgtest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/kafkatest/port"
)

// Server has one database and one user. It is not safe for concurrent use.
type Server struct {
	bin, dir, addr, password string
	attributes               *syscall.SysProcAttr
	process                  *os.Process
	exited                   chan struct{}
}

// Start makes a server in a temporary folder, and waits until it answers. Under root it runs as another user.
func Start(ctx context.Context) (_ *Server, err error) {
	s := &Server{password: rand.Text()}
	if s.bin, err = findBinaries(); err != nil {
		return nil, err
	}
	if s.addr, err = port.Free(); err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp("", "freshet-postgres-"); err != nil {
		return nil, err
	}
	if err = s.initialize(ctx); err == nil {
		err = s.Restart(ctx)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func findBinaries() (string, error) {
	if path, err := exec.LookPath("initdb"); err == nil {
		path, err = filepath.EvalSymlinks(path)
		return filepath.Dir(path), err
	}
	found, err := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // Debian keeps it off the path.
	if len(found) == 0 {
		return "", errors.Join(errors.New("PostgreSQL is not installed: install the package postgresql, or put initdb on the PATH"), err)
	}
	return filepath.Dir(found[len(found)-1]), nil
}

func (s *Server) initialize(ctx context.Context) (err error) {
	secret := filepath.Join(s.dir, "password")
	if err := os.WriteFile(secret, []byte(s.password), 0o600); err != nil {
		return err
	}
	if s.attributes, err = handOver(s.dir, secret); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, filepath.Join(s.bin, "initdb"),
		"-D", "data", "-U", "freshet", "--pwfile", secret, "--auth", "scram-sha-256", "--no-sync", "--encoding", "UTF8", "--locale", "C")
	cmd.Dir, cmd.SysProcAttr = s.dir, s.attributes
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, out)
	}
	return nil
}

// DSN is the connection string.
func (s *Server) DSN() string {
	return fmt.Sprintf("postgres://freshet:%s@%s/postgres?sslmode=disable", s.password, s.addr)
}

// Rows returns a table's rows in no order, each as its columns with spaces between.
func (s *Server) Rows(ctx context.Context, table string) (rows []string, _ error) {
	conn, err := pgconn.Connect(ctx, s.DSN())
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx) //nolint:errcheck // It has only read.
	result := conn.ExecParams(ctx, "TABLE "+pgx.Identifier{table}.Sanitize(), nil, nil, nil, nil).Read()
	for _, row := range result.Rows {
		rows = append(rows, string(bytes.Join(row, []byte(" "))))
	}
	return rows, result.Err
}

// Restart starts the server after a Crash, and waits until it has recovered.
func (s *Server) Restart(ctx context.Context) error {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	host, number, _ := net.SplitHostPort(s.addr)
	cmd := exec.Command(filepath.Join(s.bin, "postgres"), "-D", "data", "-h", host, "-p", number, "-k", "")
	cmd.Dir, cmd.SysProcAttr, cmd.Stdout, cmd.Stderr = s.dir, s.attributes, log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	go func() {
		defer close(exited)
		_ = cmd.Wait() // Its log says why.
		cancel()
	}()
	for {
		conn, err := pgconn.Connect(ctx, s.DSN())
		if err == nil {
			return conn.Close(ctx)
		}
		if !await.Sleep(ctx, 20*time.Millisecond) {
			text, _ := os.ReadFile(log.Name())
			return fmt.Errorf("PostgreSQL did not start: %w\n%s", err, text)
		}
	}
}

// Crash ends the server at once, with no checkpoint, so that its next start must recover from its log.
func (s *Server) Crash() {
	if s.process != nil {
		_ = s.process.Signal(syscall.SIGQUIT) // It may have ended already.
		<-s.exited
		s.process = nil
	}
}

// Close ends the server and deletes its data.
func (s *Server) Close() {
	s.Crash()
	_ = os.RemoveAll(s.dir) // At worst a temporary folder remains.
}
