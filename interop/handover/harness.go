package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafka/admin"
	"github.com/freshet-go/freshet/internal/kafka/conn"
	"github.com/freshet-go/freshet/internal/runtime/manifest"
	"github.com/freshet-go/freshet/interop/observe"
	"github.com/freshet-go/freshet/interop/twins"
	"github.com/freshet-go/freshet/streams"
)

// harness runs each topology twice over the same input topics.
type harness struct {
	brokers, dir string
	prefix       string // of every topic and group
	input        *input
	// Java runs the steady apps throughout. The handed ones go to Freshet and back.
	steady, handed []app

	admin    *admin.Client
	observer *observe.Observer
	producer *kgo.Client
	java     *twins.JVM
	// faults has what went wrong, by topology.
	faults map[string][]string
}

type app struct {
	twins.Topology
	id, out string
}

func (h *harness) newApp(t twins.Topology, role string) app {
	return app{t, h.prefix + t.Name + "." + role, h.prefix + "out-" + t.Name + "." + role}
}

func (h *harness) fault(a app, format string, args ...any) {
	h.faults[a.Name] = append(h.faults[a.Name], fmt.Sprintf(format, args...))
}

func (h *harness) settings(a app) (*config.Config, error) {
	return config.New(config.Map{
		config.ApplicationID: a.id, config.BootstrapServers: h.brokers, config.StateDir: filepath.Join(h.dir, "freshet"),
		config.WindowstoreChangelogAdditionalRetentionMs: 0, // Java must come back to purged changelogs.

		config.ProcessingGuarantee: config.ExactlyOnceV2, config.TransactionTimeoutMs: time.Minute,
	})
}

// run returns the number of topologies with any fault.
func (h *harness) run(ctx context.Context) (mismatches int, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	cfg, err := h.settings(h.handed[0])
	if err != nil {
		return 0, err
	}
	if h.admin, err = admin.New(cfg.Admin(), conn.Env{}, "handover"); err != nil {
		return 0, err
	}
	defer h.admin.Close()
	defer h.deleteTopics(ctx)
	if h.observer, err = observe.New(h.brokers); err != nil {
		return 0, err
	}
	defer h.observer.Close()
	if h.producer, err = observe.NewClient(h.brokers); err != nil {
		return 0, err
	}
	defer h.producer.Close()
	if h.java, err = twins.StartJVM(ctx, os.Stderr, fail); err != nil {
		return 0, err
	}
	defer h.java.Kill()

	h.faults = map[string][]string{}
	began := time.Now()
	for _, step := range []struct {
		what string
		do   func(context.Context) error
	}{
		{"creating topics", h.createTopics},
		{"Java processes the first third", h.firstThird},
		{"Freshet must refuse to join Java's groups", h.checkRefusal},
		{"Java stops", h.stopJava},
		{"Freshet processes the second third", h.secondThird},
		{"Java processes the rest", h.lastThird},
	} {
		fmt.Printf("%4.0fs  %s\n", time.Since(began).Seconds(), step.what)
		if err := step.do(ctx); err != nil {
			return 0, fmt.Errorf("%s: %w", step.what, err)
		}
	}
	return h.compare(ctx)
}

func (h *harness) createTopics(ctx context.Context) error {
	var specs []admin.Spec
	for _, name := range inputTopics {
		specs = append(specs, admin.Spec{Name: h.prefix + name, Partitions: partitions, Replication: -1})
	}
	for _, a := range slices.Concat(h.steady, h.handed) {
		specs = append(specs, admin.Spec{Name: a.out, Partitions: partitions, Replication: -1})
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return h.admin.Create(ctx, specs...)
}

func (h *harness) deleteTopics(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 15*time.Second)
	defer cancel()
	names, _ := h.topicsOf(ctx, h.prefix)
	for i := range names {
		names[i] = h.prefix + names[i]
	}
	_ = h.admin.DeleteTopics(ctx, names...) // They only take up room.
}

func (h *harness) startJava(ctx context.Context, a app, disk string) error {
	return h.java.Start(ctx, a.Topology, h.prefix, a.out, "application.id="+a.id, "bootstrap.servers="+h.brokers,
		"state.dir="+filepath.Join(h.dir, disk), "producer.transaction.timeout.ms=300000")
}

func (h *harness) send(ctx context.Context, records []*kgo.Record) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return h.producer.ProduceSync(ctx, records...).FirstErr()
}

func (h *harness) drain(ctx context.Context, apps ...app) error {
	for _, a := range apps {
		if err := observe.Await(ctx, a.id+" to process its input", patience, func(ctx context.Context) error { return h.drained(ctx, a) }); err != nil {
			return err
		}
	}
	return nil
}

func (h *harness) firstThird(ctx context.Context) error {
	all := slices.Concat(h.steady, h.handed)
	for _, a := range all {
		if err := h.startJava(ctx, a, "java"); err != nil {
			return err
		}
	}
	if err := h.send(ctx, h.input.third(0)); err != nil {
		return err
	}
	return h.drain(ctx, all...)
}

// runFreshet runs an app over the input that exists, and returns what it logged.
func (h *harness) runFreshet(ctx context.Context, a app) (totals streams.Totals, log string, err error) {
	b := streams.NewBuilder()
	a.Add(b, h.prefix, a.out)
	built, buildErr := b.Build()
	cfg, err := h.settings(a)
	if err := errors.Join(buildErr, err); err != nil {
		return totals, "", err
	}
	var text bytes.Buffer
	instance, err := streams.New(built, cfg, streams.Logger(slog.New(slog.NewTextHandler(&text, nil))))
	if err != nil {
		return totals, "", err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	totals, err = instance.RunToEnd(ctx)
	return totals, text.String(), err
}

func (h *harness) checkRefusal(ctx context.Context) error {
	for _, a := range h.handed {
		if _, _, err := h.runFreshet(ctx, a); err == nil || !strings.Contains(err.Error(), "such as Java Kafka Streams") {
			h.fault(a, "beside a Java member, Freshet ended with: %v", err)
		}
	}
	return context.Cause(ctx)
}

func (h *harness) stopJava(ctx context.Context) error {
	for _, a := range h.handed {
		if err := h.java.Stop(ctx, a.id); err != nil {
			return err
		}
		err := observe.Await(ctx, "an empty group", patience, func(ctx context.Context) error { return h.observer.Empty(ctx, a.id) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (h *harness) secondThird(ctx context.Context) error {
	records := h.input.third(1)
	if err := h.send(ctx, records); err != nil {
		return err
	}
	for _, a := range h.handed {
		before, err := h.topicsOf(ctx, a.id+"-")
		if err != nil {
			return err
		}
		totals, log, err := h.runFreshet(ctx, a)
		if err != nil {
			return fmt.Errorf("%s, whose internal topics are %v: %w", a.Name, before, err)
		}
		var want int64
		for _, r := range records {
			if slices.Contains(a.Inputs, strings.TrimPrefix(r.Topic, h.prefix)) {
				want++
			}
		}
		if totals.Processed != want {
			h.fault(a, "Freshet processed %d records, but its third has %d", totals.Processed, want)
		}
		after, err := h.topicsOf(ctx, a.id+"-")
		if err != nil {
			return err
		}
		// The instance that Java's group refused has made the record's topic already.
		isRecord := func(name string) bool { return a.id+"-"+name == manifest.Topic(a.id) }
		if before, after = slices.DeleteFunc(before, isRecord), slices.DeleteFunc(after, isRecord); !slices.Equal(before, after) || strings.Contains(log, "does not use these internal topics") {
			h.fault(a, "Freshet must use just Java's internal topics, %v, but left %v and logged:\n%s", before, after, log)
		}
	}
	return h.drain(ctx, h.steady...)
}

func (h *harness) lastThird(ctx context.Context) error {
	for _, a := range h.handed {
		disk := "java-again"
		if a.KeepsDisk {
			disk = "java"
		}
		if err := h.startJava(ctx, a, disk); err != nil {
			return err
		}
	}
	for _, records := range [][]*kgo.Record{h.input.third(2), h.input.closers()} {
		if err := h.send(ctx, records); err != nil {
			return err
		}
		if err := h.drain(ctx, slices.Concat(h.steady, h.handed)...); err != nil {
			return err
		}
	}
	return nil
}

func (h *harness) compare(ctx context.Context) (mismatches int, err error) {
	for i, a := range h.handed {
		steady, steadyErr := h.read(ctx, h.steady[i].out)
		handed, err := h.read(ctx, a.out)
		if err := errors.Join(steadyErr, err); err != nil {
			return 0, err
		}
		want := results(steady, a.Table)
		if len(want) == 0 {
			h.fault(a, "Java alone gave no results")
		}
		faults := append(h.faults[a.Name], differences(want, results(handed, a.Table))...)
		fmt.Printf("%-22s %5d results, %d faults\n", a.Name, len(want), len(faults))
		for _, fault := range faults[:min(len(faults), 6)] {
			fmt.Println("   ", fault)
		}
		mismatches += min(len(faults), 1)
	}
	return mismatches, nil
}
