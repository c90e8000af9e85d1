package active

import "github.com/freshet-go/freshet/internal/base/record"

// epochs has the leader epochs of one input, from its last commit to what has been fetched. It is never empty.
type epochs []epochEnd

// epochEnd says that the records before end, and after the entry before, have that epoch.
type epochEnd struct {
	end   int64
	epoch record.Epoch
}

func (e *epochs) add(end int64, epoch record.Epoch) {
	switch last := &(*e)[len(*e)-1]; {
	case end <= last.end:
	case epoch == last.epoch:
		last.end = end
	default:
		*e = append(*e, epochEnd{end, epoch})
	}
}

// commit returns the epoch of the record before offset, and forgets earlier ones.
func (e *epochs) commit(offset int64) record.Epoch {
	for len(*e) > 1 && (*e)[0].end < offset {
		*e = (*e)[1:]
	}
	return (*e)[0].epoch
}
