package admin

import (
	"context"

	"github.com/freshet-go/freshet/internal/kafka/conn"
)

// Metadata asks any broker about topics, once.
func (c *Client) Metadata(ctx context.Context, topics []string) (conn.Metadata, error) {
	m, err := conn.FetchMetadata(ctx, c.kafka, conn.MetadataQuery{Topics: topics})
	return m, conn.Explain(err)
}

// Ping asks one of the brokers that Metadata has named for an answer, once.
func (c *Client) Ping(ctx context.Context, broker int32) error {
	_, err := conn.FetchMetadata(ctx, c.kafka.Broker(int(broker)), conn.MetadataQuery{})
	return conn.Explain(err)
}
