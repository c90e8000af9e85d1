package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/freshet-go/freshet/internal/kafkatest/shopmodel"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
	"github.com/freshet-go/freshet/interop/observe"
)

const cloneTasks = 5

// runShopSavepoint saves the shop as it works off its backlog, and has a clone with other tasks finish it.
// What the shop wrote up to the cut, and what the clone writes, must together be each result once.
func (h *harness) runShopSavepoint(ctx context.Context, name string, at place) error {
	s, err := h.openShopRun(ctx, 3*shopOrders) // The input must outlast the save, though it is read far ahead of the results.
	if err != nil {
		return err
	}
	defer s.close()
	if err := s.start(h.today, "a"); err != nil {
		return err
	}
	if _, err := s.advance(ctx, "a savepoint", func(p shopProgress) bool { return p.rows > shopOrders/16 }); err != nil {
		return err
	}
	locker, err := pgx.Connect(ctx, s.database.DSN())
	if err != nil {
		return err
	}
	defer locker.Close(ctx) //nolint:errcheck // The server has crashed by then.
	if err := s.lockTables(ctx, locker); err != nil {
		return err
	}
	saved, err := s.save(ctx, at)
	if err != nil {
		return err
	}
	s.instances["a"].kill()
	s.database.Crash() // No write that waits for the lock may land.
	if err := errors.Join(s.database.Restart(ctx), s.deletePast(ctx, saved)); err != nil {
		return err
	}
	if s.cloned, err = h.ends(ctx, s.outputs...); err != nil {
		return err
	}
	s.id = "clone"
	if err := s.savepoint(ctx, "restore", at, "--partitions", fmt.Sprint(cloneTasks), "--execute"); err != nil {
		return err
	}
	if err := s.finish(ctx, name); err != nil {
		return err
	}
	return s.requireTasks(ctx, cloneTasks)
}

// savepoint runs that command of the tool.
func (s *shopRun) savepoint(ctx context.Context, verb string, at place, flags ...string) error {
	args := slices.Concat([]string{"savepoint", verb, at.name}, flags, []string{"--brokers", s.h.brokers, "--application-id", s.id, "--timeout", patience.String()})
	cmd := exec.CommandContext(ctx, filepath.Join(string(s.h.today), "freshet"), args...)
	cmd.Env = append(os.Environ(), at.env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w: %s", cmd, err, out)
	}
	return os.WriteFile(filepath.Join(s.h.dir, verb+".log"), out, 0o600)
}

// lockTables stops the sinks' writes, and waits until Kafka has committed those made so far. The tables
// are then as of any later cut, as a backup of the database would have to be.
func (s *shopRun) lockTables(ctx context.Context, locker *pgx.Conn) error {
	err := s.creep(ctx, func() (bool, error) {
		_, err := locker.Exec(ctx, "ROLLBACK; BEGIN; LOCK "+strings.Join(shopmodel.Tables, ", ")+" IN SHARE MODE NOWAIT")
		if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.Code == "55P03" {
			return false, nil // A write is under way.
		}
		return true, err
	})
	if err != nil {
		return err
	}
	var p observe.Partition
	var offset int64
	written := observe.Offsets{}
	rows, _ := locker.Query(ctx, `SELECT split_part(id, '/', 1), split_part(id, '/', 2)::int, coalesce(checkpoint::json->>'offset', '0')::bigint
		FROM freshet_checkpoints`) // The rows have its error.
	if _, err := pgx.ForEachRow(rows, []any{&p.Topic, &p.Number, &offset}, func() error { written[p] = offset; return nil }); err != nil {
		return err
	}
	return s.creep(ctx, func() (bool, error) {
		behind, err := s.h.observer.Behind(ctx, s.id, written, nil)
		return len(behind) == 0, err
	})
}

// commit is a partition's, as the group and a savepoint's index have it.
type commit struct {
	Offset   int64
	Metadata string
}

type commits map[observe.Partition]commit

// save makes a savepoint while the shop creeps on, and finds where the outputs ended at its cut.
func (s *shopRun) save(ctx context.Context, to place) (commits, error) {
	type pause struct {
		commits commits
		ends    observe.Offsets
	}
	var pauses []pause
	created := make(chan error, 1)
	go func() { created <- s.savepoint(ctx, "create", to) }()
	err := s.creep(ctx, func() (bool, error) {
		c, ends, err := s.betweenTransactions(ctx)
		if c != nil {
			pauses = append(pauses, pause{c, ends})
		}
		select {
		case failure := <-created:
			return true, failure
		default:
			return false, errors.Join(err, observe.Sleep(ctx, 5*glance)) // Or the backlog would not outlast the save.
		}
	})
	if err != nil {
		return nil, err
	}
	saved, waiting, err := readIndex(to)
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(pauses, func(p pause) bool { return maps.Equal(p.commits, saved) })
	if at < 0 {
		return nil, errors.New("the savepoint's commits are not those of any moment at which the shop was seen between transactions")
	}
	s.cut = only(pauses[at].ends, s.outputs...)
	var read int64
	for p := range s.ends {
		read += saved[p].Offset
	}
	s.h.logf("saved with %d of %d records committed, and %d offsets unread in internal topics", read, s.ends.Sum(), waiting)
	if read == s.ends.Sum() || waiting == 0 {
		return nil, errors.New("the savepoint came too late to prove anything")
	}
	return saved, nil
}

// betweenTransactions returns the commits and every topic's ends, or nil if a transaction is open.
func (s *shopRun) betweenTransactions(ctx context.Context) (commits, observe.Offsets, error) {
	admin := s.h.observer.Admin
	stable, stableErr := admin.ListCommittedOffsets(ctx)
	fetched, fetchErr := admin.FetchOffsets(ctx, s.id)
	ends, err := s.h.observer.Ends(ctx)
	if err = errors.Join(err, stableErr, fetchErr, stable.Error(), fetched.Error()); err != nil {
		return nil, nil, err
	}
	for p, end := range ends {
		if o, _ := stable.Lookup(p.Topic, p.Number); o.Offset != end {
			return nil, nil, nil
		}
	}
	all := commits{}
	fetched.Each(func(o kadm.OffsetResponse) {
		all[observe.Partition{Topic: o.Topic, Number: o.Partition}] = commit{o.At, o.Metadata}
	})
	return all, ends, nil
}

// readIndex goes by docs/formats.md. waiting is how far the readers of internal topics are behind.
func readIndex(from place) (saved commits, waiting int64, err error) {
	var index struct {
		Savepoint struct {
			Topics []struct {
				Name       string
				Partitions []struct {
					Commit *commit
					End    int64
				}
			}
		}
	}
	text, err := from.read("savepoint.json")
	if err != nil {
		return nil, 0, err
	}
	saved, err = commits{}, json.Unmarshal(text, &index)
	for _, t := range index.Savepoint.Topics {
		for i, p := range t.Partitions {
			if p.Commit != nil {
				saved[observe.Partition{Topic: t.Name, Number: int32(i)}] = *p.Commit
				waiting += max(0, p.End-p.Commit.Offset)
			}
		}
	}
	return saved, waiting, err
}

// deletePast deletes the input that the savepoint has read, and the shop's own topics.
func (s *shopRun) deletePast(ctx context.Context, saved commits) error {
	var read kadm.Offsets
	for p := range s.ends {
		read.AddOffset(p.Topic, p.Number, saved[p].Offset, -1)
	}
	cut, err := s.h.observer.Admin.DeleteRecords(ctx, read)
	if err = errors.Join(err, cut.Error()); err != nil {
		return err
	}
	own, err := s.ownTopics(ctx)
	if err != nil {
		return err
	}
	deleted, err := s.h.observer.Admin.DeleteTopics(ctx, own.Names()...)
	return errors.Join(err, deleted.Error())
}

func (s *shopRun) ownTopics(ctx context.Context) (kadm.TopicDetails, error) {
	topics, err := s.h.observer.Admin.ListTopics(ctx)
	maps.DeleteFunc(topics, func(name string, _ kadm.TopicDetail) bool { return !strings.HasPrefix(name, s.id+"-") })
	return topics, err
}

// requireTasks checks that every store is spread over n tasks.
func (s *shopRun) requireTasks(ctx context.Context, n int) error {
	topics, err := s.ownTopics(ctx)
	if err != nil {
		return err
	}
	maps.DeleteFunc(topics, func(name string, _ kadm.TopicDetail) bool {
		return !strings.HasSuffix(name, "-changelog") || manifest.IsTopic(name)
	})
	if len(topics) == 0 {
		return fmt.Errorf("the app %s has no changelog", s.id)
	}
	for name, t := range topics {
		if len(t.Partitions) != n {
			return fmt.Errorf("%s has %d partitions, not %d", name, len(t.Partitions), n)
		}
	}
	return nil
}
