package main

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/freshet-go/freshet/bench/internal/app"
	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest/apache"
	"github.com/freshet-go/freshet/interop/release"
)

// side is what a process runs: one of these, or Java with one of the collectors.
type side string

const (
	freshet      side = "Freshet"
	released     side = release.Commit
	floorSide    side = "Floor"
	flinkRocksDB side = "Flink RocksDB"
	flinkHeap    side = "Flink heap"
)

var collectors = []string{"Parallel", "G1"}

func (s side) java() bool { return slices.Contains(collectors, string(s)) }

func (s side) String() string {
	if !s.java() {
		return string(s)
	}
	return "Java " + string(s)
}

// tuned are the settings by which a peer is made faster than by its own defaults.
var tuned = map[string]string{
	config.NumStreamThreads: "2", config.StatestoreCacheMaxBytes: strconv.Itoa(64 << 20),
	config.BatchSize: strconv.Itoa(batchBytes), config.LingerMs: "100",
}

// withTuned returns a copy of settings, with the tuned ones that it lacks.
func withTuned(settings map[string]string) map[string]string {
	all := maps.Clone(tuned)
	maps.Copy(all, settings)
	return all
}

// peerSettings tunes a peer, and has it promise what Freshet would under the given settings.
func peerSettings(settings map[string]string) (map[string]string, error) {
	ours, err := app.Job{Settings: settings}.Config()
	if err != nil {
		return nil, err
	}
	all := withTuned(settings)
	all[config.ProcessingGuarantee] = ours.Streams().String(config.ProcessingGuarantee)
	all[config.CommitIntervalMs] = ours.Streams().String(config.CommitIntervalMs)
	if all[config.ProcessingGuarantee] == config.AtLeastOnce {
		all[config.IsolationLevel] = ours.MainConsumer().String(config.IsolationLevel)
	}
	return all, nil
}

// jvmFlags keep the compiler's threads alive, so that all of their CPU time can be read.
func jvmFlags(heap, collector string) []string {
	return []string{"-Xmx" + heap, "-XX:+Use" + collector + "GC", "-XX:-UseDynamicNumberOfCompilerThreads", "--enable-native-access=ALL-UNNAMED"}
}

func (s side) command(ctx context.Context, job app.Job, releasedBinary string) (*exec.Cmd, error) {
	arg, err := json.Marshal(job)
	if err != nil {
		return nil, err
	}
	flink := func(heap, backend string) *exec.Cmd {
		flags := append(jvmFlags(heap, "Parallel"), "-Djava.io.tmpdir="+filepath.Dir(job.Settings[config.StateDir]))
		flags = append(flags, "-XX:+IgnoreUnrecognizedVMOptions", "--sun-misc-unsafe-memory-access=allow") // which JDK 17 lacks
		for _, pkg := range []string{"java.lang", "java.nio", "java.time", "java.util", "java.util.concurrent", "java.util.concurrent.atomic", "sun.nio.ch"} {
			flags = append(flags, "--add-opens=java.base/"+pkg+"=ALL-UNNAMED")
		}
		return apache.JavaIn(ctx, "bench/flink", flags, "freshet.nexmark.Main", string(arg), backend)
	}
	self, err := os.Executable()
	switch s {
	case freshet:
		return exec.CommandContext(ctx, self, "-job", string(arg)), err
	case floorSide:
		return exec.CommandContext(ctx, self, "-floor", "-job", string(arg)), err
	case released:
		return exec.CommandContext(ctx, releasedBinary, "-job", string(arg)), nil
	case flinkRocksDB:
		return flink("1g", "rocksdb"), nil
	case flinkHeap:
		return flink("3g", "hashmap"), nil
	}
	return apache.JavaWith(ctx, jvmFlags("1g", string(s)), "freshet.bench.Main", string(arg)), nil
}
