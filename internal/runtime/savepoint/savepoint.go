package savepoint

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"time"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
)

// Format is the version of a savepoint's bytes. It rises with a change that an earlier release must not ignore.
const Format = 1

const indexName = "savepoint.json"

// Savepoint is the index of one.
type Savepoint struct {
	// ID is random, and starts the names of its files.
	ID            string             `json:"id"`
	ApplicationID string             `json:"applicationId"`
	Created       time.Time          `json:"created"`
	Manifest      *manifest.Manifest `json:"manifest"`
	// Topics has every changelog, and every topic that a task reads, by name.
	Topics []*Topic `json:"topics"`

	place Place
}

// Topic is what was saved of one.
type Topic struct {
	Name string `json:"name"`
	// ID is Kafka's, in hexadecimal.
	ID string `json:"id"`
	// Configs are the settings to create an internal topic with.
	Configs    map[string]string `json:"configs,omitempty"`
	Partitions []Partition       `json:"partitions"`
}

// Partition is what was saved of one.
type Partition struct {
	// Commit is nil for a changelog, and where the app had none.
	Commit *Commit `json:"commit,omitempty"`
	// End is where it ended at the cut, if the app writes it.
	End int64 `json:"end,omitempty"`
	// Processed counts the saved records that lie before the commit, in a routed topic that is also a changelog.
	Processed int64 `json:"processed,omitempty"`
	// Files have all of a changelog's records, and of another topic that the app writes those from the commit on.
	Files []File `json:"files,omitempty"`
}

// Commit is a record.Commit as the index has it.
type Commit struct {
	Offset   int64  `json:"offset"`
	Epoch    int32  `json:"epoch"`
	Metadata string `json:"metadata"`
}

// File is a run of one partition's records.
type File struct {
	Name    string `json:"name"`
	Records int64  `json:"records"`
	Bytes   int64  `json:"bytes"`
	SHA256  string `json:"sha256"`
}

// index is the index's file. The checksum is of the bytes of Savepoint.
type index struct {
	Format    int             `json:"format"`
	SHA256    string          `json:"sha256"`
	Savepoint json.RawMessage `json:"savepoint"`
}

// fileName keeps an index from naming anything outside its place.
var fileName = regexp.MustCompile(`^[0-9a-z]+-[0-9]+\.zst$`)

func checksum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// Open reads and checks the index of the savepoint in a place.
func Open(ctx context.Context, place Place) (*Savepoint, error) {
	data, err := place.Get(ctx, indexName)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has no %s, so it holds no savepoint, or one that was cut short", place, indexName)
	} else if err != nil {
		return nil, fmt.Errorf("reading %s in %s: %w", indexName, place, err)
	}
	s := &Savepoint{place: place}
	if err := s.decode(data); err != nil {
		return nil, fmt.Errorf("the file %s in %s %w", indexName, place, err)
	}
	return s, nil
}

func (s *Savepoint) decode(data []byte) error {
	var x index
	switch err := json.Unmarshal(data, &x); {
	case x.Format > Format:
		return fmt.Errorf("has format %d, from a newer release: use that release's tool", x.Format)
	case err != nil:
		return fmt.Errorf("has been cut or altered (%w): copy the savepoint again, byte for byte", err)
	case x.Format < 1 || checksum(x.Savepoint) != x.SHA256:
		return errors.New("has been altered, since its checksum differs: copy the savepoint again, byte for byte")
	}
	if err := json.Unmarshal(x.Savepoint, s); err != nil {
		return fmt.Errorf("cannot be read: %w", err)
	}
	if s.Manifest == nil || s.Manifest.Outline == nil || slices.Contains(s.Topics, nil) {
		return errors.New("describes no app")
	}
	for _, f := range s.files() {
		if !fileName.MatchString(f.Name) {
			return fmt.Errorf("names %q, which is no file of a savepoint", f.Name)
		}
	}
	return nil
}

func (s *Savepoint) encode() ([]byte, error) {
	content, err := json.Marshal(s)
	return fmt.Appendf(nil, `{"format":%d,"sha256":%q,"savepoint":%s}`, Format, checksum(content), content), err
}

func (s *Savepoint) files() (files []File) {
	for _, t := range s.Topics {
		for _, p := range t.Partitions {
			files = append(files, p.Files...)
		}
	}
	return files
}

// Size returns how many records it has, and the bytes of their files.
func (s *Savepoint) Size() (records, bytes int64) {
	for _, f := range s.files() {
		records, bytes = records+f.Records, bytes+f.Bytes
	}
	return records, bytes
}

// Records counts those that were saved.
func (t *Topic) Records() (n int64) {
	for _, p := range t.Partitions {
		for _, f := range p.Files {
			n += f.Records
		}
	}
	return n
}

// Topic returns the one with that name, or nil.
func (s *Savepoint) Topic(name string) *Topic {
	if i := slices.IndexFunc(s.Topics, func(t *Topic) bool { return t.Name == name }); i >= 0 {
		return s.Topics[i]
	}
	return nil
}

// Commits returns the app's, as of the cut.
func (s *Savepoint) Commits() map[record.TopicPartition]record.Commit {
	commits := map[record.TopicPartition]record.Commit{}
	for _, t := range s.Topics {
		for i, p := range t.Partitions {
			if c := p.Commit; c != nil {
				commits[record.TopicPartition{Topic: t.Name, Partition: int32(i)}] = record.Commit{Offset: c.Offset, Epoch: record.EpochOf(c.Epoch), Metadata: c.Metadata}
			}
		}
	}
	return commits
}
