package outage_test

import (
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
)

func TestTasksAreLoggedOnlyWhenTheyChange(t *testing.T) {
	t.Parallel()
	r := newRig(t, kafkatest.Embedded(t), config.ExactlyOnceV2)
	in, out := r.CreateTopic(t, "in", 1), r.CreateTopic(t, "out", 1)
	first := r.start(counting(in, out))
	r.put(in, 0, "before")
	r.awaitCommit(first, in, 0, 1)

	second := r.start(counting(in, out))
	second.AwaitLog("tasks assigned")
	r.put(in, 0, "after")
	r.awaitCommit(first, in, 0, 2)
	first.Stop()
	second.AwaitLog("active=[0_0]")

	grants := regexp.MustCompile(`INFO.*tasks assigned.*(active=.*)`)
	for _, log := range []string{first.Log.String(), second.Log.String()} {
		var tasks []string
		for _, match := range grants.FindAllStringSubmatch(log, -1) {
			tasks = append(tasks, match[1])
		}
		assert.NotEmpty(t, tasks)
		assert.Equal(t, slices.Compact(slices.Clone(tasks)), tasks)
	}
}
