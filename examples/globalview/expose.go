package main

import (
	"strconv"

	"github.com/freshet-go/freshet/examples/internal/cli"
	"github.com/freshet-go/freshet/globalstate"
)

// expose serves the load's progress, if --http was given.
func expose(env *cli.Env, m *globalstate.Manager) (stop func(), err error) {
	return env.Expose(m.Ready, func() []cli.Sample {
		all := []cli.Sample{{Name: "freshet_retries_total", Labels: map[string]string{"operation": "global"}, Value: float64(m.Retries())}}
		for _, p := range m.Progress() {
			labels := map[string]string{"store": p.Topic, "partition": strconv.Itoa(int(p.Partition)), "role": "global"}
			all = append(all,
				cli.Sample{Name: "freshet_restore_remaining_records", Labels: labels, Value: float64(p.End - p.Position)},
				cli.Sample{Name: "freshet_restore_applied_records", Labels: labels, Value: float64(p.Records)})
		}
		return all
	})
}
