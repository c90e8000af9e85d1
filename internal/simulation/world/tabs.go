package main

import (
	"strconv"
	"strings"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// buildTabs is the app whose stored type changes from release to release. Each release declares its
// own, under the same name.
func buildTabs(b *streams.Builder, s scenario, r release, call func() error) {
	options := s.stores()
	switch r {
	case original:
		type tab struct{ Total int }
		keepTabs(b, call, options, func(t tab) int { return t.Total }, func(n int) tab { return tab{n} })
	case addedField:
		type tab struct {
			Total int
			Note  string
		}
		keepTabs(b, call, options, func(t tab) int { return t.Total }, func(n int) tab { return tab{n, "new"} })
	case migrating, migrationRemoved:
		type oldTab struct {
			Total int
			Note  string
		}
		type tab struct{ Cents int }
		if r == migrating {
			options = append(options, streams.Migrate("cents", serde.JSON[oldTab](), func(old oldTab) (tab, error) {
				_ = call() // It may be slow. An error would rightly stop the app.
				return tab{100 * old.Total}, nil
			}))
		}
		keepTabs(b, call, options, func(t tab) int { return t.Cents / 100 }, func(n int) tab { return tab{100 * n} })
	case misfit:
		type tab struct{ Sum int }
		keepTabs(b, call, options, func(t tab) int { return t.Sum }, func(n int) tab { return tab{n} })
	}
}

func keepTabs[T any](b *streams.Builder, call func() error, options []streams.Option, total func(T) int, of func(int) T) {
	tabs := streams.NewStore("tabs", serde.String(), serde.JSON[T](), options...)
	entries := streams.From(b, topic("tabs-.*"), streams.MatchTopics())
	streams.Process(entries, "keep", func(t *streams.Task, forward func(text)) (streams.Processor[string, string], error) {
		state, err := tabs.Open(t)
		return func(r text) error {
			old, _, err := state.Get(r.Key)
			if err != nil {
				return err
			}
			words := strings.Fields(r.Value)
			amount, _ := strconv.Atoi(words[2])
			sum := total(old) + amount
			if words[1] == "add" || words[1] == "ask" {
				forward(text{Key: words[0], Value: strconv.Itoa(sum)})
			}
			switch err := call(); {
			case err != nil || words[1] == "ask":
				return err
			case words[1] == "release":
				return state.Delete(r.Key)
			}
			return state.Put(r.Key, of(sum))
		}, err
	}, streams.UseStore(tabs)).To(topic("totals"))
}
