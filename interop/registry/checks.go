package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/serde/registry"
)

// ours returns a serde that knows nothing yet.
func ours(sample sample, s setup) (serde.Serde[json.RawMessage], error) {
	cfg, err := config.NewProducer(config.Map{
		config.BootstrapServers: "127.0.0.1:9092", config.SchemaRegistryURL: s.URL, config.NormalizeSchemas: s.Normalize,
	})
	if err != nil {
		return nil, err
	}
	client, err := registry.New(cfg, registry.Retries(0, 0))
	if err != nil {
		return nil, err
	}
	return sample.serde(client, registry.Subject(func(topic, record string, isKey bool) string {
		return s.Context + registry.TopicName(topic, record, isKey)
	}))
}

func (s sample) ask(do string, with setup, topic string) ask {
	a := s.python
	a.Do, a.setup = do, with
	a.Topic = topic
	return a
}

// exchange has each side write a key to a topic of its own, so that neither can adopt the other's id.
func exchange(p *peer, sample sample, s setup, goFirst bool) error {
	keys, err := ours(sample, s)
	if err != nil {
		return err
	}
	if s.Context != "" {
		// The default context has other schemas under the same ids.
		for _, other := range []int{0, 1} {
			if _, err := p.do(samples[other].ask("write", setup{URL: s.URL}, fmt.Sprint("other", other))); err != nil {
				return err
			}
		}
	}
	var mine []byte
	var theirs answer
	for _, inGo := range []bool{goFirst, !goFirst} {
		if inGo {
			mine, err = keys.Append(&serde.Context{Topic: "go", IsKey: true}, nil, sample.python.Value)
		} else {
			theirs, err = p.do(sample.ask("write", s, "python"))
		}
		if err != nil {
			return err
		}
	}
	if idOf(mine) != idOf(theirs.Data) {
		return fmt.Errorf("our schema id is %d, and Python's %d", idOf(mine), idOf(theirs.Data))
	}
	// JSON's spacing is free. In a normalised schema, Python counts a map's entry type where Java does not.
	sameBytes := sample.python.Kind != "JSON" && (!s.Normalize || !strings.HasSuffix(sample.python.Schema, ".Leg"))
	if sameBytes && !bytes.Equal(mine, theirs.Data) {
		return fmt.Errorf("our key is % x, and Python's % x", mine, theirs.Data)
	}
	a := sample.ask("read", s, "go")
	a.Data = mine
	read, err := p.do(a)
	if err == nil {
		err = compare("Python read", read.Value, sample.python.Value)
	}
	if err != nil {
		return err
	}
	a = sample.ask("write", s, "python")
	a.InHeader = true
	inHeader, err := p.do(a)
	if err == nil && len(inHeader.Headers) == 0 {
		err = errors.New("the id is not in a header")
	}
	if err != nil {
		return err
	}
	for _, written := range []answer{theirs, inHeader} {
		got, err := keys.Decode(&serde.Context{Topic: "python", IsKey: true, Headers: written.Headers}, written.Data)
		if err != nil {
			return err
		}
		if err := compare("we read", got, sample.python.Value); err != nil {
			return err
		}
	}
	return nil
}

// besideSource shows that the stand-in tells a .proto file from its descriptor, unless it normalises.
func besideSource(p *peer, sample sample, s setup) error {
	keys, err := ours(sample, s)
	if err != nil {
		return err
	}
	source, err := p.do(sample.ask("register", s, "source"))
	if err != nil {
		return err
	}
	mine, err := keys.Append(&serde.Context{Topic: "go", IsKey: true}, nil, sample.python.Value)
	if err == nil && (idOf(mine) == source.ID) != s.Normalize {
		err = fmt.Errorf("our schema id is %d, and the source's %d", idOf(mine), source.ID)
	}
	return err
}

func idOf(record []byte) uint32 { return binary.BigEndian.Uint32(record[1:]) }

func compare(who string, got, want json.RawMessage) error {
	var trees [2]any
	for i, text := range []json.RawMessage{got, want} {
		d := json.NewDecoder(bytes.NewReader(text))
		if d.UseNumber(); d.Decode(&trees[i]) != nil {
			return fmt.Errorf("%q is not JSON", text)
		}
	}
	if !reflect.DeepEqual(trees[0], trees[1]) {
		return fmt.Errorf("%s %s, not %s", who, got, want)
	}
	return nil
}
