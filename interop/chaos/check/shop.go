package check

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/internal/kafkatest/shopmodel"
)

// shop is examples/shop on a backlog, with its tables.
var shop = Workload{
	Name: "shop", Alone: true, Partitions: 2, Inputs: shopmodel.Inputs, Outputs: shopmodel.Outputs, Tables: shopmodel.Tables,
	Backlog: pastOrders, Trails: true, Judge: judgeShop,
}

func pastOrders(rng *rand.Rand, partitions int32, rounds int, _ time.Time) (records []*kgo.Record) {
	for _, r := range append(shopmodel.Generate(rng, 400*rounds), shopmodel.Closing()...) {
		records = append(records, &kgo.Record{Topic: r.Topic, Partition: r.Partition(int(partitions)), Key: r.Key, Value: r.Value})
	}
	return records
}

func judgeShop(e Evidence, v *Verdict) {
	var input []shopmodel.Record
	for _, topic := range shopmodel.Inputs {
		for _, r := range e.Topics[topic] {
			input = append(input, shopmodel.Record{Topic: topic, Key: r.Key, Value: r.Value})
		}
	}
	due, err := shopmodel.Due(input)
	if err != nil {
		v.wrong("%v", err)
	}
	for _, output := range slices.Concat(shopmodel.Outputs, shopmodel.Tables) {
		got := e.Tables[output]
		for _, r := range e.Topics[output] {
			got = append(got, string(r.Key)+" "+string(r.Value))
		}
		v.Once(output, due[output], got)
	}
}
