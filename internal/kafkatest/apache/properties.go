package apache

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
)

const log4j2 = `rootLogger.level=WARN
rootLogger.appenderRef.out.ref=out
appender.out.type=Console
appender.out.name=out
appender.out.layout.type=PatternLayout
appender.out.layout.pattern=%d %p %c{1} %m%n
`

// properties returns a node's server.properties.
func (c *Cluster) properties(n *node) string {
	var voters, listeners, advertised []string
	for _, peer := range c.nodes {
		voters = append(voters, fmt.Sprintf("%d@%s", peer.id, peer.addrs[controller]))
	}
	protocols := []string{plaintext + ":PLAINTEXT", controller + ":PLAINTEXT"}
	for name, protocol := range c.opts.Listeners {
		protocols = append(protocols, name+":"+protocol)
	}
	for _, name := range slices.Sorted(maps.Keys(n.addrs)) {
		listeners = append(listeners, name+"://"+n.addrs[name])
		if name != controller {
			advertised = append(advertised, name+"://"+n.addrs[name])
		}
	}
	replicas := min(len(c.nodes), 3)
	all, quorum := strconv.Itoa(replicas), strconv.Itoa(replicas/2+1)

	p := map[string]string{
		"process.roles":                  "broker,controller",
		"node.id":                        strconv.Itoa(n.id),
		"log.dirs":                       filepath.ToSlash(n.path("data")),
		"controller.quorum.voters":       strings.Join(voters, ","),
		"controller.listener.names":      controller,
		"inter.broker.listener.name":     plaintext,
		"listeners":                      strings.Join(listeners, ","),
		"advertised.listeners":           strings.Join(advertised, ","),
		"listener.security.protocol.map": strings.Join(protocols, ","),

		"default.replication.factor":               all,
		"offsets.topic.replication.factor":         all,
		"transaction.state.log.replication.factor": all,
		"min.insync.replicas":                      quorum,
		"transaction.state.log.min.isr":            quorum,

		// As in production, so that a missing topic shows.
		"auto.create.topics.enable": "false",

		// Quicker and smaller than the defaults.
		"offsets.topic.num.partitions":                                "3",
		"transaction.state.log.num.partitions":                        "3",
		"group.initial.rebalance.delay.ms":                            "0",
		"group.min.session.timeout.ms":                                "1000",
		"transaction.abort.timed.out.transaction.cleanup.interval.ms": "1000",
		"log.cleaner.dedupe.buffer.size":                              "16777216",
		"offsets.retention.check.interval.ms":                         "200",
		"log.cleaner.backoff.ms":                                      "500",
		"broker.heartbeat.interval.ms":                                "500",
	}
	if len(c.nodes) > 1 { // fail over within seconds
		p["broker.session.timeout.ms"] = "3000"
		p["controller.quorum.fetch.timeout.ms"] = "1500"
		p["controller.quorum.election.timeout.ms"] = "750"
		p["replica.lag.time.max.ms"] = "5000"
	}
	if c.opts.Racks {
		p["broker.rack"] = "rack-" + strconv.Itoa(n.id)
	}
	maps.Copy(p, c.opts.Properties)

	var text strings.Builder
	escape := strings.NewReplacer(`\`, `\\`, "\n", `\n`)
	for _, key := range slices.Sorted(maps.Keys(p)) {
		text.WriteString(key + "=")
		for _, r := range escape.Replace(p[key]) {
			if r < 0x80 {
				text.WriteRune(r)
				continue
			}
			for _, unit := range utf16.AppendRune(nil, r) { // Java reads the file as Latin-1
				fmt.Fprintf(&text, `\u%04x`, unit)
			}
		}
		text.WriteByte('\n')
	}
	return text.String()
}
