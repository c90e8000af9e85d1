package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/kafkatest"
)

func TestMain(m *testing.M) { kafkatest.Main(m) }

func execute(t *testing.T, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	var out, complaints strings.Builder
	code = command().Execute(t.Context(), append([]string{"--records=2000", "--probes=20"}, args...), &out, &complaints)
	return code, out.String(), complaints.String()
}

func TestEveryLevelIsSentAndStored(t *testing.T) {
	kafkatest.Each(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := c.Name("perf")
		code, out, complaints := execute(t, "--brokers", c.Addr(), "--topic", topic)
		require.Zero(t, code, complaints)
		for _, acks := range []string{"0", "1", "all"} {
			assert.Regexp(t, `(?m)^ *`+acks+`( +[\d.]+){4} +2020 +2020$`, out)
		}
		assert.Len(t, c.ReadAll(t, topic), 4*2020, "with the warm-up")
		assert.NotContains(t, out, "Nothing is replicated")
	})
}

func TestTheEmbeddedBrokerIsOwnedUpTo(t *testing.T) {
	code, out, complaints := execute(t)
	require.Zero(t, code, complaints)
	assert.Contains(t, out, "Nothing is replicated")
}

func TestBadInput(t *testing.T) {
	for arg, want := range map[string]string{"--probes=0": "--probes", "--size=2000000": "max.request.size", "extra": "unexpected argument"} {
		code, _, complaints := execute(t, arg)
		assert.Equal(t, 1, code)
		assert.Contains(t, complaints, want)
	}
}
