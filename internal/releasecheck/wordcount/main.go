// Command wordcount is the program that the release check builds in a module of its own. It sends
// its second argument to the broker that its first names, and prints the counts of its words.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/producer"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

var lines = serde.NewTopic("lines", serde.String(), serde.String())

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: wordcount BROKER TEXT")
	}
	ctx := context.Background()
	if err := send(ctx, os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
	counts, err := count(ctx, os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(counts)
}

func send(ctx context.Context, broker, text string) error {
	cfg, err := config.NewProducer(config.Map{"bootstrap.servers": broker})
	if err != nil {
		return err
	}
	p, err := producer.New(cfg)
	if err != nil {
		return err
	}
	_, err = p.SendSync(ctx, producer.Record{Topic: lines.Name, Value: []byte(text)})
	return errors.Join(err, p.Close(ctx))
}

func count(ctx context.Context, broker string) (map[string]int64, error) {
	b, counts := streams.NewBuilder(), map[string]int64{}
	words := streams.FlatMapValues(streams.From(b, lines), func(_, line string, emit func(string)) error {
		for word := range strings.FieldsSeq(line) {
			emit(word)
		}
		return nil
	})
	// The topics have one partition, so only one task writes the map.
	streams.GroupBy(words, func(_, word string) string { return word }).Count("counts").ToStream().
		ForEach(func(word string, n int64) error { counts[word] = n; return nil })
	topology, err := b.Build()
	if err != nil {
		return nil, err
	}
	cfg, err := config.New(config.Map{"application.id": "wordcount", "bootstrap.servers": broker, "state.dir": "state"})
	if err != nil {
		return nil, err
	}
	app, err := streams.New(topology, cfg)
	if err != nil {
		return nil, err
	}
	_, err = app.RunToEnd(ctx)
	return counts, err
}
