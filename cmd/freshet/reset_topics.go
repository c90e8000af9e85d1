package main

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
)

// An app that Java or an earlier release ran has no record of its topics, and a name does not always tell:
// shop-eu-counts-changelog may be the store "eu-counts" of the app "shop", or the store "counts" of
// "shop-eu". This file weighs what evidence there is, and says so when that is not enough.

var (
	internalSuffix = regexp.MustCompile(`-(changelog|repartition|subscription-(registration|response)-topic)$`)
	javaForeignKey = regexp.MustCompile(`-KTABLE-FK-JOIN-SUBSCRIPTION-(REGISTRATION|RESPONSE)-\d{10}-topic$`)
	// javaName starts a name that Java made up, so what comes before it is an app's whole ID.
	javaName = regexp.MustCompile(`-(KSTREAM|KTABLE|COGROUPKSTREAM)-[A-Z-]+-\d{10}-`)
	// storeSuffix is what an operator adds to the name that it was given.
	storeSuffix = regexp.MustCompile(`-(STATE-STORE-\d{10}|subscription-store|(outer-)?(this|other)-join-store|(left|outer)-shared-join-store)$`)
)

// internalName returns the name that the app id would have given to get this internal topic.
func internalName(id, topic string) (name string, ok bool) {
	rest, ok := strings.CutPrefix(topic, id+"-")
	if !ok || manifest.IsTopic(topic) || !internalSuffix.MatchString(rest) && !javaForeignKey.MatchString("-"+rest) {
		return "", false
	}
	return storeSuffix.ReplaceAllString(internalSuffix.ReplaceAllString(rest, ""), ""), true
}

func isChangelog(topic string) bool { return strings.HasSuffix(topic, "-changelog") }

// fate is what a reset does with a topic that is named like one of the app's internal topics.
type fate string

const (
	fateDelete  fate = "delete"
	fateKeep    fate = "keep"
	fateUnclear fate = "UNCLEAR"
)

type verdict struct {
	topic  string
	fate   fate
	reason string
	proven bool // it is another app's beyond doubt, so no flag may delete it
}

// evidence is what the cluster shows of who owns what.
type evidence struct {
	id    string
	reads map[string][]string // the topics with commits, for this app's group and every related one
}

// gatherEvidence reads the commits of each group whose ID extends id, or is extended by it.
func gatherEvidence(ctx context.Context, cluster *admin.Client, id string, reads []string) (evidence, error) {
	e := evidence{id: id, reads: map[string][]string{id: reads}}
	groups, err := cluster.Groups(ctx)
	if err != nil {
		return e, err
	}
	for other := range groups {
		if related(other, id) {
			commits, err := cluster.AllCommitted(ctx, other, false)
			if err != nil {
				return e, err
			}
			e.reads[other] = topicsOf(commits)
		}
	}
	return e, nil
}

// judge decides on a topic for which internalName holds.
func (e evidence) judge(topic string) verdict {
	keep := func(app, why string, proven bool) verdict {
		return verdict{topic, fateKeep, fmt.Sprintf("belongs to app %s: %s", app, why), proven}
	}
	unclear := func(app string) verdict {
		return verdict{topic: topic, fate: fateUnclear, reason: "may belong to an app " + app}
	}
	if at := javaName.FindStringIndex(topic); at != nil && at[0] >= len(e.id) {
		if app := topic[:at[0]]; app != e.id {
			return keep(app, "Java generated the name", true)
		}
		return verdict{topic: topic, fate: fateDelete, reason: "Java generated the name"}
	}

	// An app reads its repartition topics, and an aggregation's changelog is named like the one before it.
	read, why := topic, "its group reads it"
	if isChangelog(topic) {
		read, why = strings.TrimSuffix(topic, "changelog")+"repartition", "its group reads the matching repartition topic"
	}
	ours := slices.Contains(e.reads[e.id], read)
	var longer string
	for _, app := range slices.Sorted(maps.Keys(e.reads)) {
		switch _, fits := internalName(app, topic); {
		case app == e.id || !fits:
		case slices.Contains(e.reads[app], read) && ours:
			return unclear(app)
		case slices.Contains(e.reads[app], read):
			return keep(app, why, true)
		case len(app) > len(e.id):
			longer = app
		}
	}
	name, _ := internalName(e.id, topic)
	switch first, _, hyphenated := strings.Cut(name, "-"); {
	case ours:
		return verdict{topic: topic, fate: fateDelete, reason: why}
	case longer != "":
		return keep(longer, "it has that group's prefix", false)
	case hyphenated:
		return unclear(e.id + "-" + first)
	}
	if at := strings.LastIndex(e.id, "-"); at > 0 {
		return unclear(e.id[:at]) // It need have no group left.
	}
	return verdict{topic: topic, fate: fateDelete, reason: "no other app fits the name"}
}
