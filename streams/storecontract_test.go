package streams_test

import (
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

// contractStores has a line for each kind of store. All must behave as a sorted map.
var contractStores = map[string]func(*testing.T, []streams.Option, []testutil.Option){
	"key-value": storeContract(plainContractKey, func(opts ...streams.Option) streams.Store[string, string] {
		return streams.NewStore("s", serde.String(), serde.String(), opts...)
	}),
	"versioned": storeContract(plainContractKey, func(opts ...streams.Option) streams.Store[string, string] {
		return streams.NewVersionedStore("s", serde.String(), serde.String(), time.Second, opts...)
	}),
	"window": storeContract(windowContractKey(time.Second), func(opts ...streams.Option) streams.Store[windowKey, string] {
		return streams.NewWindowStore("s", serde.String(), serde.String(), time.Second, 4*time.Second, opts...)
	}),
	"session": storeContract(windowContractKey(0), func(opts ...streams.Option) streams.Store[windowKey, string] {
		return streams.NewSessionStore("s", serde.String(), serde.String(), 4*time.Second, opts...)
	}),
}

// A contract key is some text and a slot from 0 to 3. The function also returns the slot, or 0 if the
// store has no windows.
type contractKey[K any] func(text string, slot int) (K, int)

func plainContractKey(text string, _ int) (string, int) { return text, 0 }

func windowContractKey(size time.Duration) contractKey[windowKey] {
	return func(text string, slot int) (windowKey, int) {
		start := ms(int64(slot)*1000 - 1000).UTC() // over three segments, and on both sides of 1970
		return windowKey{Key: text, Start: start, End: start.Add(size)}, slot
	}
}

// storeRunner starts a driver, and returns a function that runs code in a processor with the store.
func storeRunner[K any](t *testing.T, store streams.Store[K, string], opts ...testutil.Option) (*testutil.Driver, func(func(*streams.State[K, string]))) {
	var next func(*streams.State[K, string])
	b := streams.NewBuilder()
	streams.Process(streams.From(b, textTopic("in")), "run", func(task *streams.Task, _ func(streams.Record[string, string])) (streams.Processor[string, string], error) {
		state, err := store.Open(task)
		return func(streams.Record[string, string]) error { next(state); return nil }, err
	}, streams.UseStore(store))
	d := drive(t, b, append(opts, testutil.Partitions(1), testutil.ManualCommit())...)
	return d, func(f func(*streams.State[K, string])) {
		next = f
		require.NoError(t, testutil.Input(d, textTopic("in")).Send("", ""))
	}
}

func scanned[K any](t *testing.T, scan iter.Seq2[streams.Entry[K, string], error]) (lines []string) {
	for e, err := range scan {
		require.NoError(t, err)
		lines = append(lines, fmt.Sprintf("%q=%s", fmt.Sprint(e.Key), e.Value))
	}
	return lines
}

func storeContract[K comparable](keyOf contractKey[K], create func(...streams.Option) streams.Store[K, string]) func(*testing.T, []streams.Option, []testutil.Option) {
	type place struct {
		text string
		slot int
	}
	texts := []string{"", "\x00", "a", "a\x00", "a\x00\x00", "a\x00b", "ab", "a\xff", "b", "\xff"}
	return func(t *testing.T, storeOpts []streams.Option, driverOpts []testutil.Option) {
		d, run := storeRunner(t, create(storeOpts...), driverOpts...)
		random, model := rand.New(rand.NewPCG(1, 4)), map[place]string{}
		pick := func() (K, place) {
			text := texts[random.IntN(len(texts))]
			k, slot := keyOf(text, random.IntN(4))
			return k, place{text, slot}
		}
		check := func(scan func(...streams.Option) iter.Seq2[streams.Entry[K, string], error], match func(place) bool) {
			var want []string
			for _, p := range slices.SortedFunc(maps.Keys(model), func(a, b place) int { return 4*strings.Compare(a.text, b.text) + a.slot - b.slot }) {
				if k, _ := keyOf(p.text, p.slot); match(p) {
					want = append(want, fmt.Sprintf("%q=%s", fmt.Sprint(k), model[p]))
				}
			}
			require.Equal(t, want, scanned(t, scan()))
			slices.Reverse(want)
			require.Equal(t, want, scanned(t, scan(streams.Reverse())))
		}
		for step := range 300 {
			run(func(s *streams.State[K, string]) {
				k, at := pick()
				if value := []string{"", fmt.Sprint(step)}[min(1, random.IntN(5))]; random.IntN(3) > 0 {
					require.NoError(t, s.Put(k, value))
					model[at] = value
				} else {
					require.NoError(t, s.Delete(k))
					delete(model, at)
				}
				first, from := pick()
				last, to := pick()
				got, found, err := s.Get(first)
				require.NoError(t, err)
				want, exists := model[from]
				require.Equal(t, []any{want, exists}, []any{got, found})
				check(s.All, func(place) bool { return true })
				check(func(o ...streams.Option) iter.Seq2[streams.Entry[K, string], error] { return s.Prefix(first, o...) },
					func(p place) bool { return strings.HasPrefix(p.text, from.text) })
				check(func(o ...streams.Option) iter.Seq2[streams.Entry[K, string], error] {
					return s.Range(first, last, o...)
				},
					func(p place) bool {
						return p.text >= from.text && p.text <= to.text && p.slot >= from.slot && p.slot <= to.slot
					})
			})
			if step%70 == 69 {
				require.NoError(t, d.Restart())
			} else if random.IntN(15) == 0 {
				require.NoError(t, d.Commit())
			}
		}
		run(func(s *streams.State[K, string]) {
			for range s.All() {
				break // A scan may be left early.
			}
			deleted := 0
			for e := range s.All() {
				require.NoError(t, s.Delete(e.Key))
				deleted++
			}
			require.Len(t, model, deleted)
			require.Empty(t, scanned(t, s.All()))
		})
	}
}

func TestStoreContract(t *testing.T) {
	for name, contract := range contractStores {
		t.Run(name+"/disk", func(t *testing.T) { contract(t, nil, []testutil.Option{testutil.StateDir(t.TempDir())}) })
		t.Run(name+"/memory", func(t *testing.T) { contract(t, []streams.Option{streams.InMemory()}, nil) })
		t.Run(name+"/uncached", func(t *testing.T) { contract(t, nil, []testutil.Option{windowsUncached}) })
	}
}

func TestProcessorWindowsExpire(t *testing.T) {
	store := streams.NewSessionStore("s", serde.String(), serde.String(), 100*milli)
	d, run := storeRunner(t, store)
	session := func(start, end int64) windowKey { return windowKey{Key: "k", Start: ms(start), End: ms(end)} }
	values := func(scan iter.Seq2[streams.Entry[windowKey, string], error]) (all string) {
		for e, err := range scan {
			require.NoError(t, err)
			all += e.Value
		}
		return all
	}
	run(func(s *streams.State[windowKey, string]) {
		for i, k := range []windowKey{session(0, 100), session(0, 101), session(150, 160), session(190, 200), session(50, 60)} {
			require.NoError(t, s.Put(k, fmt.Sprint(i)))
		}
	})
	for range 2 {
		run(func(s *streams.State[windowKey, string]) {
			_, found, err := s.Get(session(0, 100))
			require.NoError(t, err)
			assert.False(t, found)
			assert.Equal(t, "123", values(s.All()))
			assert.Equal(t, "12", values(s.Range(session(101, 0), session(150, 0))))
			anyTime := streams.Windowed[string]{Key: session(0, 0).Key}
			assert.Equal(t, values(s.Prefix(anyTime)), values(s.Range(anyTime, anyTime)))
		})
		require.NoError(t, d.Restart())
	}
}
