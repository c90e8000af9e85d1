// Package upgrade compares two descriptions of a topology, for changes that would misread or orphan
// state. It works on the text, which people can keep in version control.
package upgrade

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/freshet-go/freshet/internal/dataflow/schema"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

// Description is what a topology's text says about state.
type Description struct {
	Stores []Store
	// Sources has a sub-topology for each topic or pattern that is read.
	Sources map[string]string
	// Topics has the schemas of the internal topics.
	Topics map[string]*layout.Schemas
	// Comments has the lines that start with #.
	Comments string
}

// Store is one store's description.
type Store struct {
	Name, Kind, Key, Value string
	// Changelog is "" for the store's own, "no changelog", or "changelog" and an input topic.
	Changelog string
	TTL       string
	// Sub is its sub-topology, unless Global, the topic that it copies, is set.
	Sub, Global string
	// Schemas are empty where they are not known, as in the descriptions of earlier releases.
	Schemas layout.Schemas
	// Migration names its migration, if it has one, and From is the schema of the values that that reads.
	Migration, From string
}

// InternalPrefix starts the name of an internal topic.
const InternalPrefix = "<app>-"

// NoChangelog is the Changelog of a store that has none.
const NoChangelog = "no changelog"

var (
	subLine       = regexp.MustCompile(`^sub-topology (\d+)$`)
	nodeLine      = regexp.MustCompile(`^\d+ [A-Z]`)
	sourceLine    = regexp.MustCompile(`^\d+ (\S+) (?:.* )?reads (.+?)(?: \[[\w., -]+\])?(?: -> [\d, ]+)?$`)
	topicLine     = regexp.MustCompile(`^topic (\S+)$`)
	migrationLine = regexp.MustCompile(`^migration (\S+)(?: from (.+))?$`)
	storeLine     = regexp.MustCompile(`^(?:global )?store (\S+): (.+?), key (.+?), value (.+?)` +
		`(?:, (no changelog|changelog \S+?))?(?:, time to live (\S+))?(?:, reads (\S+))?$`)
)

// Parse reads a description. It allows what editors and shells do to a file: a byte order mark,
// UTF-16, any line ends and any spacing. Lines that start with # are comments.
func Parse(text string) (*Description, error) {
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return nil, err
	}
	if strings.ContainsRune(text, 0) {
		return nil, errors.New("it is not UTF-8 text, nor UTF-16 with a byte order mark: save it as UTF-8")
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "", "\x1a", "").Replace(text)
	d, sub := &Description{Sources: map[string]string{}, Topics: map[string]*layout.Schemas{}}, ""
	var last *layout.Schemas // of the last store or topic
	for i, line := range strings.Split(text, "\n") {
		line = squeeze(line)
		if m := subLine.FindStringSubmatch(line); m != nil {
			sub = m[1]
		} else if s, ok := ParseStore(line); ok && (sub != "" || s.Global != "") {
			if _, twice := d.Store(s.Name); twice {
				return nil, fmt.Errorf("line %d describes the store %s a second time", i+1, s.Name)
			}
			if s.Global == "" {
				s.Sub = sub
			}
			d.Stores = append(d.Stores, s)
			last = &d.Stores[len(d.Stores)-1].Schemas
		} else if m := topicLine.FindStringSubmatch(line); m != nil {
			last = new(layout.Schemas)
			d.Topics[m[1]] = last
		} else if last != nil && addSchema(last, line) || len(d.Stores) > 0 && d.Stores[len(d.Stores)-1].addMigration(line) {
			continue
		} else if sub != "" && nodeLine.MatchString(line) {
			d.addSource(line, sub)
		} else if strings.HasPrefix(line, "#") {
			d.Comments += line + "\n"
		} else if line != "" {
			return nil, fmt.Errorf("line %d is not from Topology.Describe: %.80q", i+1, line)
		}
	}
	if len(d.Sources) == 0 && len(d.Stores) == 0 {
		return nil, errors.New("it describes no topology: save the text of Topology.Describe")
	}
	return d, nil
}

// ParseStore reads a store's line, and those that belong to it. It passes over any that only a later
// release understands.
func ParseStore(text string) (Store, bool) {
	lines := strings.Split(text, "\n")
	m := storeLine.FindStringSubmatch(squeeze(lines[0]))
	if m == nil {
		return Store{}, false
	}
	s := Store{Name: m[1], Kind: m[2], Key: m[3], Value: m[4], Changelog: m[5], TTL: m[6], Global: m[7]}
	for _, line := range lines[1:] {
		if line = squeeze(line); !s.addMigration(line) {
			addSchema(&s.Schemas, line)
		}
	}
	return s, true
}

func squeeze(line string) string { return strings.Join(strings.Fields(line), " ") }

// addSchema reports whether the line has one.
func addSchema(s *layout.Schemas, line string) bool {
	part, description, _ := strings.Cut(line, " ")
	into := map[string]*string{"key": &s.Key, "id": &s.ID, "value": &s.Value}[part]
	if into == nil || schema.Check(description) != nil {
		return false
	}
	*into = description
	return true
}

// addMigration reports whether the line has one.
func (s *Store) addMigration(line string) bool {
	m := migrationLine.FindStringSubmatch(line)
	if m == nil || schema.Check(m[2]) != nil {
		return false
	}
	s.Migration, s.From = m[1], m[2]
	return true
}

// HasSchemas reports whether anything's bytes are described.
func (d *Description) HasSchemas() bool {
	return len(d.Topics) > 0 || slices.ContainsFunc(d.Stores, func(s Store) bool { return s.Schemas != layout.Schemas{} })
}

func (d *Description) addSource(line, sub string) {
	m := sourceLine.FindStringSubmatch(line)
	switch {
	case m == nil || !strings.HasPrefix(m[1], "From") && !strings.HasPrefix(m[2], InternalPrefix):
	case strings.HasPrefix(m[2], "/"):
		d.Sources[m[2]] = sub
	default:
		for topic := range strings.SplitSeq(m[2], ", ") {
			d.Sources[topic] = sub
		}
	}
}

// Store finds a store by name.
func (d *Description) Store(name string) (Store, bool) {
	i := slices.IndexFunc(d.Stores, func(s Store) bool { return s.Name == name })
	if i < 0 {
		return Store{}, false
	}
	return d.Stores[i], true
}

// inputs lists what a sub-topology reads.
func (d *Description) inputs(sub string) (topics []string) {
	for topic, reader := range d.Sources {
		if reader == sub {
			topics = append(topics, topic)
		}
	}
	slices.Sort(topics)
	return topics
}
