package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"

	"github.com/freshet-go/freshet/internal/bridge"
	"github.com/freshet-go/freshet/internal/determinism/model"
	"github.com/freshet-go/freshet/internal/storage/layout"
	"github.com/freshet-go/freshet/testutil"
)

// expectedNote matches the reasons that these topologies give for keeping a task count. A Timer's sums
// are by key and time, so no tool can know whose they are.
var expectedNote = regexp.MustCompile(`^sub-topology (\d+) .*(StateByPartition|with Partitions|(routers|several tasks) wait in|the store n\d+-sums )`)

// movedKinds has each kind of store, without its parameters, that any run has moved to other tasks.
var movedKinds sync.Map

var parameters = regexp.MustCompile(`\(.*`)

// rescale fails if any state stays where it is for another reason.
func rescale(d *testutil.Driver, m *model.Model, a *app, tasks int) error {
	if tasks == 0 || lateByPartition(m) {
		return nil
	}
	g := bridge.Graph(a.Topology)
	var keyed []string
	for _, spec := range g.TaskStores() {
		if !sums.MatchString(spec.Name) {
			keyed = append(keyed, spec.Name)
		}
	}
	notes, err := d.Rescale(tasks, keyed...)
	kept := map[string]bool{}
	for _, note := range notes {
		if found := expectedNote.FindStringSubmatch(note); found != nil {
			kept[found[1]] = true
		} else {
			err = errors.Join(err, errors.New(note))
		}
	}
	for _, sub := range g.Subs {
		for _, spec := range sub.Stores {
			if !kept[fmt.Sprint(sub.ID)] {
				movedKinds.Store(parameters.ReplaceAllString(spec.Kind, ""), true)
			}
		}
	}
	return err
}

var sums = regexp.MustCompile(`-sums$`)

// lateByPartition reports whether the model goes by the order of an input's one partition to say which
// records are late for a window. With more tasks, each has a clock of its own.
func lateByPartition(m *model.Model) bool {
	disorder := make([]int64, len(m.Nodes)) // of such an input upstream
	for id, n := range m.Nodes {
		if len(n.In) == 0 && n.Partitions == 1 {
			disorder[id] = n.Disorder
		}
		for _, in := range n.In {
			disorder[id] = max(disorder[id], disorder[in])
		}
		if n.Windows.Shape != "" && disorder[id] > n.Windows.Grace {
			return true
		}
	}
	return false
}

// storeKinds are all that there are.
var storeKinds = []string{
	"key-value", "window", "session", "suppress", "timers", "pattern", layout.VersionedKind, layout.DeduplicateKind,
	layout.GraceBufferKind, layout.JoinWindowKind, layout.MembersKind, layout.SortBufferKind, layout.SubscriptionsKind, layout.UnmatchedKind,
}

// unmovedKinds returns those that no run has moved to other tasks.
func unmovedKinds() []string {
	return slices.DeleteFunc(slices.Clone(storeKinds), func(kind string) bool { _, moved := movedKinds.Load(kind); return moved })
}
