package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafkatest"
)

func TestATraceRunsFromTheProducerToTheOutput(t *testing.T) {
	c := kafkatest.Embedded(t)
	var out, complaints strings.Builder
	code := command().Execute(t.Context(), []string{"--brokers", c.Addr(), "--set", config.StateDir + "=" + t.TempDir(), "tea milk", "bread"}, &out, &complaints)
	require.Zero(t, code, complaints.String())

	lines := strings.Split(out.String(), "\n")
	require.Len(t, lines, 8)
	first, second := lines[0][:32], lines[4][:32]
	assert.Equal(t, "1 checkout\n1   receive\n1     ship\n1     ship\n2 checkout\n2   receive\n2     ship\n",
		strings.NewReplacer(first, "1", second, "2").Replace(out.String()))

	traces := map[string]string{}
	for _, r := range c.ReadAll(t, shipments.Name) {
		require.Len(t, r.Headers, 1)
		assert.Equal(t, "traceparent", r.Headers[0].Key)
		traces[string(r.Key)] = strings.Split(string(r.Headers[0].Value), "-")[1]
	}
	assert.Equal(t, map[string]string{"tea": first, "milk": first, "bread": second}, traces)
}
