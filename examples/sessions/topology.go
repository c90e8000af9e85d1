package main

import (
	"time"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// Click is a user's view of a page. The record's key is the user.
type Click struct {
	Page string    `json:"page"`
	At   time.Time `json:"at"`
}

// Visit sums up a user's clicks until they pause for over half an hour.
type Visit struct {
	Clicks int   `json:"clicks"`
	Entry  Click `json:"entry"`
	Exit   Click `json:"exit"`
}

var (
	clicks = serde.NewTopic("clicks", serde.String(), serde.JSON[Click]())
	visits = serde.NewTopic("visits", serde.String(), serde.JSON[Visit]())
)

func topology() (*streams.Topology, error) {
	b := streams.NewBuilder(streams.DefaultSerde(visits.Value))
	all := streams.From(b, clicks, streams.EventTime(func(_ string, c Click) (time.Time, error) { return c.At, nil }))

	// Each click is a visit of its own, until it is joined to those near it. Phones that were offline
	// have an hour to catch up, and their clicks can join two visits into one.
	single := streams.MapValues(all, func(_ string, c Click) (Visit, error) { return Visit{1, c, c}, nil })
	sessions := streams.WindowBy(single.GroupByKey(), streams.Sessions(30*time.Minute, time.Hour)).Reduce("visits", join)

	streams.SelectKey(streams.Final(sessions), func(user streams.Windowed[string], _ Visit) string { return user.Key }).To(visits)
	return b.Build()
}

func join(_ streams.Windowed[string], a, b Visit) (Visit, error) {
	a.Clicks += b.Clicks
	if b.Entry.At.Before(a.Entry.At) {
		a.Entry = b.Entry
	}
	if !b.Exit.At.Before(a.Exit.At) {
		a.Exit = b.Exit
	}
	return a, nil
}
