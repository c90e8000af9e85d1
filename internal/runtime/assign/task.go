package assign

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// TaskID names one partition of one sub-topology.
type TaskID struct {
	Sub       int
	Partition int32
}

// String returns the form that Java uses, such as "0_3".
func (id TaskID) String() string { return fmt.Sprintf("%d_%d", id.Sub, id.Partition) }

// Compare orders tasks by sub-topology, then by partition.
func (id TaskID) Compare(other TaskID) int {
	return cmp.Or(cmp.Compare(id.Sub, other.Sub), cmp.Compare(id.Partition, other.Partition))
}

// MarshalText returns the String form, so that a TaskID can be a JSON key.
func (id TaskID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText parses the String form.
func (id *TaskID) UnmarshalText(text []byte) error {
	left, right, _ := strings.Cut(string(text), "_")
	sub, subErr := strconv.ParseUint(left, 10, 31)
	partition, partitionErr := strconv.ParseUint(right, 10, 31)
	if subErr != nil || partitionErr != nil {
		return fmt.Errorf("%.40q is not a task id such as 0_3", text)
	}
	*id = TaskID{Sub: int(sub), Partition: int32(partition)}
	return nil
}
