package main

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/freshet-go/freshet/internal/kafkatest/apache"
	"github.com/freshet-go/freshet/interop/twins"
)

func main() {
	brokers := flag.String("brokers", "", "use the Kafka cluster at these `addresses` (default: start one)")
	only := flag.String("only", "", "run the topologies whose names match this `pattern`")
	seed := flag.Uint64("seed", 1, "the seed of the input")
	flag.Parse()
	pattern, err := regexp.Compile(*only)
	if err != nil {
		fmt.Fprintln(os.Stderr, "handover: -only:", err)
		os.Exit(2)
	}
	chosen := slices.DeleteFunc(slices.Clone(twins.All), func(t twins.Topology) bool { return !pattern.MatchString(t.Name) })
	if len(chosen) == 0 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "handover: it takes no arguments, and -only must match some topology; see -help")
		os.Exit(2)
	}
	mismatches, err := run(*brokers, chosen, *seed)
	if err != nil {
		fmt.Fprintln(os.Stderr, "handover:", err)
		os.Exit(1)
	}
	if fmt.Printf("topologies=%d mismatches=%d\n", len(chosen), mismatches); mismatches > 0 {
		os.Exit(1)
	}
}

func run(brokers string, chosen []twins.Topology, seed uint64) (mismatches int, err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if brokers == "" {
		fmt.Println("Starting Apache Kafka", apache.Current)
		cluster, err := apache.Start(ctx, apache.Options{})
		if err != nil {
			return 0, err
		}
		defer cluster.Close()
		brokers = cluster.Addr()
	}
	dir, err := os.MkdirTemp("", "freshet-handover-")
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.RemoveAll(dir) }()

	h := &harness{brokers: brokers, dir: dir, prefix: "handover" + strconv.FormatInt(time.Now().UnixNano(), 36) + "-"}
	h.input = &input{prefix: h.prefix, start: time.Now().Add(-2 * time.Hour).Truncate(time.Hour), random: rand.New(rand.NewPCG(seed, 0))}
	for _, t := range chosen {
		h.steady, h.handed = append(h.steady, h.newApp(t, "steady")), append(h.handed, h.newApp(t, "handed"))
	}
	return h.run(ctx)
}
