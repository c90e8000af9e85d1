// Command kafka runs Apache Kafka on loopback until interrupted. It is the program
// behind "make kafka", and needs a JDK and Maven.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/freshet-go/freshet/internal/kafkatest/apache"
)

func main() {
	o := apache.Options{Properties: map[string]string{"auto.create.topics.enable": "true"}}
	port := flag.Uint("port", 9092, "the first node's port on 127.0.0.1; 0 picks a free one")
	flag.IntVar(&o.Nodes, "nodes", 1, "number of nodes")
	flag.StringVar(&o.Version, "version", apache.Current, "Kafka release: "+apache.Current+" or "+apache.Previous)
	flag.StringVar(&o.Dir, "data-dir", "", "keep data in this `folder` (default: a temporary one, removed at exit)")
	flag.Func("set", "a broker setting, as `key=value`; may be repeated", func(s string) error {
		key, value, ok := strings.Cut(s, "=")
		if !ok {
			return errors.New("the form is key=value")
		}
		o.Properties[key] = value
		return nil
	})
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "kafka: unexpected argument %q; see -help\n", flag.Arg(0))
		os.Exit(2)
	}
	o.Addr = fmt.Sprintf("127.0.0.1:%d", *port)
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "kafka:", err)
		os.Exit(1)
	}
}

func run(o apache.Options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	fmt.Fprintf(os.Stderr, "Starting Apache Kafka %s...\n", o.Version)
	cluster, err := apache.Start(ctx, o)
	if err != nil {
		return err
	}
	defer cluster.Close()
	fmt.Printf("Apache Kafka %s is ready: bootstrap.servers=%s\n", o.Version, cluster.Addr())
	fmt.Fprintln(os.Stderr, "Press Ctrl-C to stop it.")
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
		if err := cluster.Err(); err != nil && ctx.Err() == nil {
			return err
		}
	}
}
