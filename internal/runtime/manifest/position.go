package manifest

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/freshet-go/freshet/internal/base/record"
)

// position is a commit as the topic has it.
type position struct {
	Offset   int64  `json:"offset"`
	Epoch    int32  `json:"epoch"`
	Metadata string `json:"metadata"`
}

// Positions returns the partition that has an app's positions.
func Positions(applicationID string) record.TopicPartition {
	return record.TopicPartition{Topic: Topic(applicationID), Partition: positionsPartition}
}

// PositionRecords returns the records that copy a commit into an app's record.
func PositionRecords(applicationID string, commits map[record.TopicPartition]record.Commit) []record.Outgoing {
	to := Positions(applicationID)
	records := make([]record.Outgoing, 0, len(commits))
	for tp, c := range commits {
		value, _ := json.Marshal(position{c.Offset, c.Epoch.Wire(), c.Metadata}) // no field can fail
		records = append(records, record.Outgoing{TopicPartition: to, Key: positionKey(tp), Value: value, Time: -1})
	}
	return records
}

func positionKey(tp record.TopicPartition) []byte {
	return strconv.AppendInt([]byte(tp.Topic+"/"), int64(tp.Partition), 10)
}

// decodePositions skips keys that name no partition, which are left to later releases.
func decodePositions(topic string, values map[string][]byte) (map[record.TopicPartition]record.Commit, error) {
	commits := map[record.TopicPartition]record.Commit{}
	for key, value := range values {
		input, number, _ := strings.Cut(key, "/")
		partition, err := strconv.ParseUint(number, 10, 31)
		if err != nil {
			continue
		}
		p := position{Epoch: -1}
		if err := json.Unmarshal(value, &p); err != nil {
			return nil, damaged(topic, err)
		}
		commits[record.TopicPartition{Topic: input, Partition: int32(partition)}] = record.Commit{Offset: p.Offset, Epoch: record.EpochOf(p.Epoch), Metadata: p.Metadata}
	}
	return commits, nil
}
