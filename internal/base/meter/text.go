package meter

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// BrokerTopicMetrics is the start of the names that a Kafka broker gives these meters.
const BrokerTopicMetrics = "kafka.server:type=BrokerTopicMetrics"

// WriteText writes one line for each meter: its Kafka name, which starts with
// prefix, then its count and rates. Totals have no ack. A series' errors appear
// once it has any.
func WriteText(w io.Writer, prefix string, all []Series) error {
	out := bufio.NewWriter(w)
	for i := range all {
		s := &all[i]
		tags := "topic=" + TopicLabel(s.Topic)
		if s.Acks != "" {
			tags += ",ack=" + s.Acks
		}
		line := func(name string, r Reading) {
			fmt.Fprintf(out, "%s,name=%s,%s Count=%d OneMinuteRate=%.3f FiveMinuteRate=%.3f FifteenMinuteRate=%.3f MeanRate=%.3f\n",
				prefix, name, tags, r.Count, r.Rate1, r.Rate5, r.Rate15, r.Mean)
		}
		line("BytesInPerSec", s.Bytes)
		line("MessagesInPerSec", s.Messages)
		line("ProduceRequestsPerSec", s.Requests)
		if s.Errors.Count > 0 {
			line("ErrorsPerSec", s.Errors)
		}
	}
	return out.Flush()
}

// TopicLabel returns a topic's name as it is if it has only the characters that
// Kafka allows, and otherwise quoted, so that it cannot pass for another line or tag.
func TopicLabel(topic string) string {
	const legal = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	if topic != "" && strings.Trim(topic, legal) == "" {
		return topic
	}
	return strings.ReplaceAll(strconv.QuoteToASCII(topic), " ", `\x20`)
}
