package config

import (
	"fmt"
	"math"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/freshet-go/freshet/internal/base/properties"
	"github.com/freshet-go/freshet/internal/base/record"
)

// A kind is the set of values that a setting takes.
type kind struct {
	allowed string                      // completes "must be ..."
	parse   func(string) (string, bool) // gives the canonical spelling
	secret  bool
}

const (
	maxInt32 = math.MaxInt32
	maxInt64 = math.MaxInt64
)

var (
	text    = kind{allowed: "text", parse: func(s string) (string, bool) { return s, true }}
	secret  = kind{allowed: "text", parse: text.parse, secret: true}
	boolean = oneOf("true", "false")
	policy  = oneOf(PolicyFail, PolicySkip, PolicyDeadLetter)
	acks    = kind{allowed: "0, 1, all or -1", parse: func(s string) (string, bool) {
		if s == "-1" {
			return "all", true
		}
		return oneOf("0", "1", "all").parse(s)
	}}
	resetPolicy = kind{allowed: "earliest, latest, none or by_duration:PT6H", parse: func(s string) (string, bool) {
		if _, ok := properties.ResetDuration(s); ok {
			return s, true
		}
		return oneOf("earliest", "latest", "none").parse(s)
	}}
	nonEmpty  = kind{allowed: "text that is not empty", parse: func(s string) (string, bool) { return s, s != "" }}
	topicName = kind{allowed: "1 to 249 letters, digits, '.', '_' or '-'", parse: func(s string) (string, bool) {
		return s, record.LegalTopic(s)
	}}
	clientName = kind{allowed: "text of at most 200 bytes", parse: func(s string) (string, bool) { return s, len(s) <= 200 }}
	replicas   = kind{allowed: "-1 or an integer from 1 to 32767", parse: func(s string) (string, bool) {
		s, ok := integer(-1, math.MaxInt16).parse(s)
		return s, ok && s != "0"
	}}
	hostPort = kind{allowed: "host:port", parse: func(s string) (string, bool) { return s, isHostPort(s) }}
	brokers  = listOf("host:port pairs separated by commas", func(s string) (string, bool) {
		s = listenerPrefix.ReplaceAllString(s, "")
		return s, isHostPort(s)
	})
	httpURLs = listOf("http or https URLs separated by commas", urlOf("http", "https").parse)

	legalMechanism = regexp.MustCompile(`^[\w.-]{1,249}$`)
	legalHost      = regexp.MustCompile(`^[\w.%:-]+$`)
	listenerPrefix = regexp.MustCompile(`^[\w-]+://`)
)

func integer(lo, hi int64) kind {
	allowed := fmt.Sprintf("an integer from %d to %d", lo, hi)
	if hi == maxInt64 {
		allowed = fmt.Sprintf("an integer, at least %d", lo)
	}
	return kind{allowed: allowed, parse: func(s string) (string, bool) {
		n, err := strconv.ParseInt(s, 10, 64)
		return strconv.FormatInt(n, 10), err == nil && n >= lo && n <= hi
	}}
}

// millis is an integer that may also be written as a Go duration, such as "5s".
func millis(lo, hi int64) kind {
	k := integer(lo, hi)
	return kind{allowed: "milliseconds: " + k.allowed, parse: func(s string) (string, bool) {
		if d, err := time.ParseDuration(s); err == nil && d%time.Millisecond == 0 {
			s = strconv.FormatInt(d.Milliseconds(), 10)
		}
		return k.parse(s)
	}}
}

// oneOf ignores letter case.
func oneOf(choices ...string) kind {
	return kind{allowed: alternatives(choices), parse: func(s string) (string, bool) {
		for _, c := range choices {
			if strings.EqualFold(s, c) {
				return c, true
			}
		}
		return s, false
	}}
}

// class takes a Java class of one of Kafka's or Confluent's packages, by its
// full or its simple name.
func class(choices ...string) kind {
	names := make([]string, len(choices))
	for i, c := range choices {
		names[i] = simpleName(c)
	}
	return kind{allowed: alternatives(names), parse: func(s string) (string, bool) {
		for i, name := range names {
			if builtIn(s) == name {
				return choices[i], true
			}
		}
		return s, false
	}}
}

func simpleName(class string) string { return class[strings.LastIndexByte(class, '.')+1:] }

// builtIn returns the simple name of a class, or "" for a user's own class,
// which may do anything whatever it is called.
func builtIn(class string) string {
	name := simpleName(class)
	if name == class || strings.HasPrefix(class, "org.apache.kafka.") || strings.HasPrefix(class, "io.confluent.") {
		return name
	}
	return ""
}

func urlOf(schemes ...string) kind {
	return kind{allowed: "a URL with the scheme " + alternatives(schemes), parse: func(s string) (string, bool) {
		u, err := url.Parse(s)
		if err != nil {
			return s, false
		}
		_, ok := oneOf(schemes...).parse(u.Scheme)
		return s, ok && (u.Host != "" || u.Scheme == "file")
	}}
}

func listOf(allowed string, item func(string) (string, bool)) kind {
	return kind{allowed: allowed, parse: func(s string) (string, bool) {
		items := splitList(s)
		for i := range items {
			var ok bool
			if items[i], ok = item(items[i]); !ok {
				return s, false
			}
		}
		return strings.Join(items, ","), len(items) > 0
	}}
}

// optional also takes the empty value, which means none.
func optional(k kind) kind {
	parse := k.parse
	k.parse = func(s string) (string, bool) {
		if s == "" {
			return "", true
		}
		return parse(s)
	}
	return k
}

// or describes one more way to satisfy k.
func (k kind) or(alternative string) kind {
	k.allowed += ", or " + alternative
	return k
}

func splitList(s string) []string {
	var items []string
	for item := range strings.SplitSeq(s, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func isHostPort(s string) bool {
	host, port, err := net.SplitHostPort(s)
	if err != nil || !legalHost.MatchString(host) {
		return false
	}
	n, err := strconv.ParseUint(port, 10, 16)
	return err == nil && n > 0
}

func alternatives(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}
