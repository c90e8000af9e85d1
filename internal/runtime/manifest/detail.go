package manifest

import "github.com/freshet-go/freshet/internal/dataflow/graph"

// Detail is what a tool needs, beyond a store's description and outline, to read and write it without the app's code.
type Detail struct {
	// Retention is how long windows or replaced versions are kept, in milliseconds of event time.
	Retention int64 `json:"retention,omitempty"`
	// Unhashed is set if the app's code chooses the partitions of its keys.
	Unhashed bool `json:"unhashed,omitempty"`
	// Table is set for a global table. Key and Value describe its serdes, since its description does not.
	Table bool   `json:"table,omitempty"`
	Key   string `json:"key,omitempty"`
	Value string `json:"value,omitempty"`
}

// DetailsOf returns the details of a topology's stores by name, but for those that say nothing.
func DetailsOf(g *graph.Graph) map[string]Detail {
	details := map[string]Detail{}
	for _, spec := range g.TaskStores() {
		if d := (Detail{Retention: max(spec.Retention, spec.History), Unhashed: g.StoreKeys[spec.Name].Unknown != ""}); d != (Detail{}) {
			details[spec.Name] = d
		}
	}
	for _, global := range g.Globals {
		if spec := global.Spec; spec.Table.Topic != "" {
			details[spec.Name] = Detail{Table: true, Key: spec.Schemas.Key, Value: spec.Schemas.Value}
		}
	}
	return details
}
