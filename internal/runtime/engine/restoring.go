package engine

import "time"

const progressInterval = time.Second

// Restoring is how far a store's partition has been read from its topic.
type Restoring struct {
	Store, Topic                  string
	Partition                     int32
	Start, Position, End, Records int64
	Done                          bool
}

// reportRestore tells the log and the listener how far a restore has come.
func (e *Engine) reportRestore(stores []Restoring, done bool) {
	for _, r := range stores {
		if r.Done = done; e.OnRestore != nil {
			e.OnRestore(r)
		}
		if done && r.Records > 0 {
			e.log.Info("restored", "store", r.Store, "partition", r.Partition, "records", r.Records)
		} else if !done && r.Position < r.End {
			e.log.Info("restoring", "store", r.Store, "partition", r.Partition, "offset", r.Position, "end", r.End)
		}
	}
}

// withProgress calls report every progressInterval for as long as load runs.
func withProgress(load func() error, report func()) error {
	result := make(chan error, 1)
	go func() { result <- load() }()
	for tick := time.Tick(progressInterval); ; {
		select {
		case <-tick:
			report()
		case err := <-result:
			return err
		}
	}
}
