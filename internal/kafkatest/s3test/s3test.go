// Package s3test runs SeaweedFS as an S3 server on loopback, for tests and harnesses.
package s3test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/freshet-go/freshet/internal/base/await"
	"github.com/freshet-go/freshet/internal/kafkatest/port"
)

// The server's one bucket, and the keys of its one user.
const (
	Bucket = "backups"
	Key    = "tester"
	Secret = "a-secret-of-the-test"
)

const region = "us-east-1"

// Server is a running SeaweedFS.
type Server struct {
	dir, addr string
	command   *exec.Cmd
	client    *minio.Client
}

// Start runs the program weed in a temporary folder, and waits until it has made the bucket.
func Start(ctx context.Context, weed string) (_ *Server, err error) {
	s := &Server{}
	if s.dir, err = os.MkdirTemp("", "freshet-s3-"); err != nil {
		return nil, err
	}
	if err = s.launch(weed); err == nil {
		err = s.makeBucket(ctx)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Server) launch(weed string) (err error) {
	identities := fmt.Appendf(nil,
		`{"identities": [{"name": "tester", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin", "Read", "Write", "List"]}]}`, Key, Secret)
	if err := os.WriteFile(filepath.Join(s.dir, "s3.json"), identities, 0o600); err != nil {
		return err
	}
	args := []string{
		"server", "-dir=" + s.dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=16",
		"-filer.localSocket=" + filepath.Join(s.dir, "f"), "-s3", "-s3.config=s3.json", "-s3.localSocket=" + filepath.Join(s.dir, "s"), "-s3.port.iceberg=0",
	}
	for _, service := range []string{"master", "volume", "filer", "s3"} {
		for _, flag := range []string{".port.grpc=", ".port="} { // S3's own port is the last.
			if s.addr, err = port.Free(); err != nil {
				return err
			}
			args = append(args, "-"+service+flag+strings.TrimPrefix(s.addr, "127.0.0.1:"))
		}
	}
	command := exec.Command(weed, args...)
	command.Dir, command.Env = s.dir, []string{"HOME=" + s.dir}
	if err := command.Start(); err != nil {
		return err
	}
	s.command = command
	s.client, err = minio.New(s.addr, &minio.Options{Creds: credentials.NewStaticV4(Key, Secret, ""), Region: region, MaxRetries: 1})
	return err
}

func (s *Server) makeBucket(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	for {
		err := s.client.MakeBucket(ctx, Bucket, minio.MakeBucketOptions{})
		if err == nil {
			return nil
		}
		if !await.Sleep(ctx, 200*time.Millisecond) {
			return fmt.Errorf("SeaweedFS did not start: %w", err)
		}
	}
}

// Endpoint is the server's URL.
func (s *Server) Endpoint() string { return "http://" + s.addr }

// Env replaces all that an environment may say of S3, so that a client uses only that endpoint and the
// server's keys. The files of profiles are in dir.
func Env(endpoint, dir string) map[string]string {
	return map[string]string{
		"AWS_ENDPOINT_URL": endpoint, "AWS_ENDPOINT_URL_S3": "", "AWS_REGION": region,
		"AWS_ACCESS_KEY_ID": Key, "AWS_SECRET_ACCESS_KEY": Secret, "AWS_ACCESS_KEY": "", "AWS_SECRET_KEY": "", "AWS_SESSION_TOKEN": "",
		"AWS_PROFILE": "", "AWS_SHARED_CREDENTIALS_FILE": filepath.Join(dir, "credentials"), "AWS_CONFIG_FILE": filepath.Join(dir, "config"),
	}
}

// Read returns an object of the bucket.
func (s *Server) Read(ctx context.Context, name string) ([]byte, error) {
	object, err := s.client.GetObject(ctx, Bucket, name, minio.GetObjectOptions{})
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(object)
	return data, errors.Join(err, object.Close())
}

// Close ends the server and deletes its data.
func (s *Server) Close() {
	if s.command != nil {
		_ = s.command.Process.Kill() // It may have ended already.
		_ = s.command.Wait()
	}
	_ = os.RemoveAll(s.dir) // At worst a temporary folder remains.
}
