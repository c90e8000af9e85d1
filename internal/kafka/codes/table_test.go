package codes

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apache"
)

func TestEveryCodeHasOneDefault(t *testing.T) {
	listed := map[*kerr.Error]int{}
	for _, all := range defaults {
		for _, code := range all {
			listed[code]++
		}
	}
	for number := int16(-1); number < math.MaxInt16; number++ {
		if code := kerr.TypedErrorForCode(number); code != nil && code.Code == number {
			assert.Equal(t, 1, listed[code], code.Message)
			// What Kafka calls retriable is, unless a request's exception says otherwise.
			assert.True(t, !code.Retriable || CallsFor(code, Retry, Refresh), code.Message)
		}
	}
	for request, except := range exceptions {
		for code, action := range except {
			assert.NotEqual(t, byCode[code], action, "%s on %s is no exception", code.Message, request.Name())
		}
	}
}

func TestTheTableHasAllOfKafkasCodes(t *testing.T) {
	kafkatest.RequireKafka(t)
	page, err := apache.JavaWith(t.Context(), apache.QuickJVM, "org.apache.kafka.common.protocol.Errors").Output()
	require.NoError(t, err)
	rows := regexp.MustCompile(`<td>([A-Z_]+)</td>\s*<td>(-?\d+)</td>\s*<td>(True|False)</td>`).FindAllStringSubmatch(string(page), -1)
	require.Greater(t, len(rows), 130)
	for _, row := range rows {
		number, err := strconv.ParseInt(row[2], 10, 16)
		require.NoError(t, err)
		if code := kerr.TypedErrorForCode(int16(number)); code != nil {
			assert.EqualValues(t, number, code.Code, "franz-go lacks %s", row[1])
			assert.Contains(t, byCode, code, row[1])
		}
	}
}

// The requests that franz-go makes for us are checked on the wire, in streams/outage_test.
func TestEveryRequestThatWeBuildIsListed(t *testing.T) {
	root, built := os.DirFS("../../.."), map[string]string{}
	harness := regexp.MustCompile(`^(\.git|bench|interop|testutil|internal/(kafkatest|simulation))$`)
	request := regexp.MustCompile(`kmsg\.(?:NewPtr|New)?(\w+)Request[({]`)
	require.NoError(t, fs.WalkDir(root, ".", func(path string, _ fs.DirEntry, err error) error {
		if harness.MatchString(path) {
			return fs.SkipDir
		} else if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(root, path)
		for _, match := range request.FindAllSubmatch(source, -1) {
			built[string(match[1])] = path
		}
		return err
	}))
	require.Contains(t, built, "Fetch")
	for key := range exceptions {
		delete(built, key.Name())
	}
	assert.Empty(t, built)
}

func TestARequestsExceptionComesBeforeTheDefault(t *testing.T) {
	corrupt := kerr.CorruptMessage
	both := errors.Join(errors.New("no code"), fmt.Errorf("wrapped: %w", Err(kmsg.Fetch, corrupt.Code)), kerr.NotCoordinator)
	for err, want := range map[error]Action{
		corrupt: Retry, From(kmsg.Produce, corrupt): RollBack, both: Stop, Err(kmsg.EndTxn, 9999): RollBack, errors.New("no code"): None,
	} {
		assert.Equal(t, want, ActionFor(err), err)
	}
	assert.True(t, CallsFor(both, Refresh))
	assert.False(t, CallsFor(both, Retry))
	require.ErrorIs(t, both, corrupt)
	require.ErrorContains(t, Err(kmsg.EndTxn, 9999), "error code 9999")
	require.NoError(t, Err(kmsg.Fetch, 0))
}
