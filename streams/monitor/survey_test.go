package monitor

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/freshet-go/freshet/internal/base/record"
	"github.com/freshet-go/freshet/internal/dataflow/graph"
	"github.com/freshet-go/freshet/internal/runtime/assign"
	"github.com/freshet-go/freshet/internal/runtime/query"
)

func TestWhenAnInstanceCountsAsSilent(t *testing.T) {
	// Surveys are 5 s apart. silentSince is in seconds, or 0.
	type step struct {
		committed, end int64
		stale          bool
		silentSince    int64
	}
	unasked, unreachable := errors.New("it has no application.server"), query.Unavailable("it cannot be reached")
	for name, c := range map[string]struct {
		problem error
		steps   []step
	}{
		"it answers":                  {nil, []step{{end: 9}, {end: 9}, {end: 9}}},
		"it is gone":                  {unreachable, []step{{silentSince: 5}, {end: 9, silentSince: 5}}},
		"only its monitor is":         {unreachable, []step{{end: 9, silentSince: 5}, {committed: 9, end: 20}, {committed: 20, end: 20}}},
		"it has stopped committing":   {unasked, []step{{}, {end: 9}, {end: 9, silentSince: 10}, {committed: 9, end: 9}}},
		"a record has only just come": {unasked, []step{{}, {}, {end: 1}, {committed: 1, end: 1}}},
		"the brokers are away":        {unasked, []step{{end: 9}, {end: 9, stale: true}, {end: 9, stale: true}, {end: 9}}},
	} {
		plan := &graph.Plan{Partitions: map[string]int32{"in": 1}, Tasks: []int32{1}, Inputs: [][]graph.Input{{{Topic: "in"}}}}
		host, in, last := assign.Host{Process: "other", Active: []assign.TaskID{{}}}, record.TopicPartition{Topic: "in"}, &survey{}
		for i, step := range c.steps {
			s := &survey{at: time.Unix(int64(5*i+5), 0), plan: plan, positions: offsets{in: step.committed}, ends: offsets{in: step.end}, stale: step.stale}
			p := s.judge(peer{problem: c.problem}, host, last, leastCommitSilence)
			assert.Equal(t, step.silentSince, max(0, p.silentSince.Unix()), "%s, survey %d", name, i)
			s.peers, last = map[string]peer{host.Process: p}, s
		}
	}
}
