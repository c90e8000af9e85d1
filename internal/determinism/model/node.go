package model

import (
	"fmt"
	"reflect"
	"strings"
)

// Op is a kind of node.
type Op string

// The kinds, by what they read.
const (
	// An input topic.
	From       Op = "From"
	FromTable  Op = "FromTable"
	FromGlobal Op = "FromGlobal"

	// A stream.
	Filter        Op = "Filter"
	Branch        Op = "Branch"
	Peek          Op = "Peek"
	MapValues     Op = "MapValues"
	MapAsync      Op = "MapValuesAsync"
	FlatMapValues Op = "FlatMapValues"
	MapHeaders    Op = "MapHeaders"
	Map           Op = "Map"
	FlatMap       Op = "FlatMap"
	SelectKey     Op = "SelectKey"
	RotateKey     Op = "RotateKey" // a SelectKey that keeps different keys apart
	Gate          Op = "Gate"      // a processor that passes a key's records from its cutoff on
	Repartition   Op = "Repartition"
	Through       Op = "Through" // To a topic, and From it
	Deduplicate   Op = "Deduplicate"
	Timer         Op = "Timer"    // a processor that sums by key and period, and emits from a timer
	KeyTimer      Op = "KeyTimer" // a processor that folds a key's records until a timer that each sets again
	SortByTime    Op = "SortByTime"
	Detect        Op = "Detect"
	ToTable       Op = "ToTable"
	Aggregate     Op = "Aggregate"

	// Several streams. Cogroup has windows if the node does.
	Merge       Op = "Merge"
	Cogroup     Op = "Cogroup"
	JoinStreams Op = "JoinStreams"

	// A stream and a table.
	Lookup     Op = "Lookup"
	JoinGlobal Op = "JoinGlobal"

	// The second output of a Branch, of an Aggregate with windows, and of Detect.
	Rest     Op = "Rest"
	Late     Op = "Late"
	Timeouts Op = "Timeouts"

	// Tables. The first three also take windowed ones.
	FilterTable  Op = "FilterTable"
	MapTable     Op = "MapTableValues"
	JoinTables   Op = "JoinTables"
	Materialize  Op = "Materialize"
	Suppress     Op = "Suppress"
	TableThrough Op = "TableThrough" // To a topic, and FromTable it
	Regroup      Op = "GroupTableBy" // without the groups whose result is 0
	JoinForeign  Op = "JoinForeignKey"

	// A windowed table. Both give a stream whose keys are those of WindowKey.
	Final       Op = "Final"
	UntilClosed Op = "SuppressUntilClosed"
)

// Join says which sides of a join give a result without a partner.
type Join string

// The kinds of join.
const (
	Inner Join = "inner"
	Left  Join = "left"
	Outer Join = "outer"
)

// Fold is a way to aggregate.
type Fold string

// The folds.
const (
	Count  Fold = "Count"
	Reduce Fold = "Reduce"    // adds the values
	Sum    Fold = "Aggregate" // adds their terms
	Chain  Fold = "Chain"     // depends on their order
	// These go by all of a group's values, and give a digest of their result.
	Top      Fold = "TopN"
	Distinct Fold = "Distinct"    // exact for a table, and for a stream a sketch, which is exact for so few
	Median   Fold = "Percentiles" // a sketch, whose error is too small to change a whole score
)

// OfAll reports whether the fold goes by all of a group's values at once.
func (f Fold) OfAll() bool { return f == Top || f == Distinct || f == Median }

// Shape is a kind of window.
type Shape string

// The shapes.
const (
	Tumbling Shape = "Tumbling"
	Hopping  Shape = "Hopping"
	Sliding  Shape = "Sliding"
	Sessions Shape = "Sessions"
	// Daily windows are Berlin's days. Custom ones are those of CustomSpans. Size is the longest of either.
	Daily  Shape = "Daily"
	Custom Shape = "CustomWindows"
)

// Windows cut time up. Size is also a sliding window's difference and a session's gap.
type Windows struct {
	Shape                Shape
	Size, Advance, Grace int64
}

// Node is one step of a topology. Times are in milliseconds. One with no Op only keeps the numbers
// of those after it.
type Node struct {
	Op Op
	// In has the numbers of the nodes that it reads, which come before it.
	In []int
	// Salt makes its callbacks differ from those of other nodes.
	Salt int64
	// Keys and Values are how many different ones its callbacks give.
	Keys, Values int64

	// Records are an input topic's. None is more than Disorder behind one before it.
	Records  []Record
	Disorder int64
	// Partitions fixes the count of an input or repartition topic, which is otherwise the run's.
	Partitions int

	Fold    Fold
	Combine bool
	// Merges gives a Sum the option MergeAggregates.
	Merges bool
	// N is the length of a Top.
	N       int
	Windows Windows

	Join Join
	// Grace is that of a stream join, a timer, SortByTime or Detect, or with JoinGrace of a lookup.
	Before, After, Grace int64
	JoinGrace            bool

	// Span is that of Deduplicate, the wait of Suppress or KeyTimer, the period of Timer, or the
	// time limit of Detect.
	Span int64
	// ByValue deduplicates by key and value, or sorts records of one time by Rank.
	ByValue bool
	Pattern Pattern
	// Buffer makes Suppress emit early beyond that many keys.
	Buffer  int
	Cutoffs map[string]int64

	Versioned    bool
	History, TTL int64
	WithoutCache bool
}

// String gives the node's inputs and the settings that are not zero, but not its records.
func (n Node) String() string {
	var in []string
	for _, id := range n.In {
		in = append(in, fmt.Sprint("n", id))
	}
	text := fmt.Sprintf("%s(%s)", n.Op, strings.Join(in, ", "))
	n.Op, n.In, n.Records, n.Salt = "", nil, nil, 0
	for field, value := range reflect.ValueOf(n).Fields() {
		if !value.IsZero() {
			text += fmt.Sprintf(" %s=%+v", field.Name, value)
		}
	}
	return text
}
