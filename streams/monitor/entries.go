package monitor

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"regexp"
	"strconv"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/runtime/query"
	"github.com/freshet-go/freshet/internal/storage/layout"
)

var positionParam = regexp.MustCompile(`^([\w.-]+)/(\d{1,9})/(\d{1,18})$`)

// entries chooses what a request reads. Each parameter position, as topic/partition/offset, names a
// record that the store must show. The parameter versions names a key, whose versions are then read
// in place of a prefix's keys: those that it had between since and until, in Unix milliseconds.
func (m *Monitor) entries(ctx context.Context, spec *layout.Spec, params url.Values, after []byte) (iter.Seq2[query.Entry, error], error) {
	o, span := query.Options{Store: spec.Name, Patience: browseTimeout}, layout.All()
	for _, text := range params["position"] {
		parts := positionParam.FindStringSubmatch(text)
		if parts == nil {
			return nil, errors.New("position must be topic/partition/offset, such as orders/2/1041")
		}
		partition, _ := strconv.ParseInt(parts[2], 10, 32) // The pattern keeps both in range.
		offset, _ := strconv.ParseInt(parts[3], 10, 64)
		o.After = append(o.After, record.Position{TopicPartition: record.TopicPartition{Topic: parts[1], Partition: int32(partition)}, Offset: offset})
	}
	if !params.Has("versions") {
		return inTurn(keyPrefixes(params.Get("prefix"), keyType(spec)), after, func(prefix, after []byte) iter.Seq2[query.Entry, error] {
			span.From, span.To, span.After = prefix, layout.PrefixEnd(prefix), after
			return m.view.Queries.Scan(ctx, o, span, nil)
		}), nil
	} else if spec.Kind != layout.VersionedKind {
		return nil, fmt.Errorf("a %s store keeps no past versions", spec.Kind)
	}
	for name, bound := range map[string]*int64{"since": &span.Since, "until": &span.Until} {
		if at, err := strconv.ParseInt(params.Get(name), 10, 64); err == nil {
			*bound = at
		} else if params.Has(name) {
			return nil, fmt.Errorf("%s must be a time in Unix milliseconds", name)
		}
	}
	return inTurn(keySpellings(params.Get("versions"), keyType(spec)), after, func(key, after []byte) iter.Seq2[query.Entry, error] {
		span.After = after
		return m.view.Queries.Versions(ctx, o, key, span)
	}), nil
}

// inTurn yields, past a cursor, what a scan gives for each spelling of a key in turn. Its cursors are
// the store's, behind the spelling's index.
func inTurn(spellings [][]byte, after []byte, scan func(spelling, after []byte) iter.Seq2[query.Entry, error]) iter.Seq2[query.Entry, error] {
	return func(yield func(query.Entry, error) bool) {
		for i, spelling := range spellings {
			var cursor []byte
			if len(after) > 0 && i < int(after[0]) {
				continue
			} else if len(after) > 0 && i == int(after[0]) {
				cursor = after[1:]
			}
			for e, err := range scan(spelling, cursor) {
				if e.Cursor = append([]byte{byte(i)}, e.Cursor...); !yield(e, err) {
					return
				}
			}
		}
	}
}
