package main

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/freshet-go/freshet/internal/base/meter"
	"github.com/freshet-go/freshet/testutil/broker"
)

type brokerFlags struct {
	listen, dataDir, metrics string
	topics                   []string
	partitions               int
	acksMetrics              bool
	acksIdle                 time.Duration
}

func newBrokerCommand() *cobra.Command {
	var f brokerFlags
	cmd := &cobra.Command{
		Use:   "broker",
		Short: "Run a Kafka-compatible broker for development",
		Long: `Run a one-node, Kafka-compatible broker until interrupted. It creates topics on first use.

It is for development only: it replicates nothing, has no security, and never
compacts or expires a log.`,
		Example: "  freshet broker --listen 127.0.0.1:9092 --data-dir ./data --metrics 127.0.0.1:9404",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return runBroker(cmd, f) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", "127.0.0.1:9092", "loopback `address` to serve; port 0 picks a free one")
	flags.StringVar(&f.dataDir, "data-dir", "", "keep topics and offsets in this `folder` (default: in memory)")
	flags.StringSliceVar(&f.topics, "topics", nil, "create these `topics` at the start, unless they exist")
	flags.IntVar(&f.partitions, "partitions", 1, "partitions of a topic that is created by --topics or on first use")
	flags.StringVar(&f.metrics, "metrics", "", "serve /metrics and /metrics/kafka at this `address`")
	flags.BoolVar(&f.acksMetrics, "acks-metrics", true, "keep metrics for each acks level; --acks-metrics=false keeps only totals")
	flags.DurationVar(&f.acksIdle, "acks-metrics-idle", meter.DefaultIdle, "drop a topic's metrics for an acks level after this long unused")
	return cmd
}

func runBroker(cmd *cobra.Command, f brokerFlags) error {
	b, err := broker.Start(
		broker.Listen(f.listen),
		broker.DataDir(f.dataDir),
		broker.AutoCreateTopics(),
		broker.DefaultPartitions(f.partitions),
		broker.AcksMetrics(f.acksMetrics),
		broker.AcksMetricsIdle(f.acksIdle),
		broker.Logger(slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))),
	)
	if err != nil {
		return err
	}
	defer b.Close()
	for _, topic := range f.topics {
		if err := b.CreateTopic(topic, f.partitions); err != nil {
			return fmt.Errorf("--topics: %w", err)
		}
	}

	failed := make(chan error, 1)
	if f.metrics != "" {
		l, err := net.Listen("tcp", f.metrics)
		if err != nil {
			return fmt.Errorf("--metrics needs a free address, such as 127.0.0.1:9404: %w", err)
		}
		server := &http.Server{Handler: b.MetricsHandler(), ReadHeaderTimeout: 10 * time.Second}
		defer server.Close()
		go func() { failed <- server.Serve(l) }()
		fmt.Fprintf(cmd.OutOrStdout(), "Metrics at http://%[1]s/metrics and http://%[1]s/metrics/kafka\n", l.Addr())
	}

	kept := "Data is in memory, and is lost at exit."
	if f.dataDir != "" {
		kept = "Data is in " + f.dataDir + "."
	}
	fmt.Fprintln(cmd.ErrOrStderr(), "This broker is for development only: no replication, security or log cleaning.", kept)
	fmt.Fprintln(cmd.OutOrStdout(), "Listening on", b.Addr())
	select {
	case <-cmd.Context().Done():
		return nil
	case err := <-failed:
		return fmt.Errorf("serve metrics: %w", err)
	}
}
