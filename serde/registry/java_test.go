package registry_test

import (
	"encoding/hex"
	"encoding/json"
	"flag"
	"math/big"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apache"
	"github.com/freshet-go/freshet/serde/registry"
	"github.com/freshet-go/freshet/serde/registry/internal/shoppb"
)

type order struct {
	Customer string           `avro:"customer"`
	Cents    int64            `avro:"cents"`
	Count    int32            `avro:"count"`
	Weight   float32          `avro:"weight"`
	Discount float64          `avro:"discount"`
	Gift     bool             `avro:"gift"`
	Note     *string          `avro:"note"`
	State    string           `avro:"state"`
	Items    []string         `avro:"items"`
	Tags     map[string]int32 `avro:"tags"`
	Hash     [2]byte          `avro:"hash"`
	Placed   time.Time        `avro:"placed"`
	Tax      *big.Rat         `avro:"tax"`
}

type nextOrder struct {
	Count  int64   `avro:"count"`
	Buyer  string  `avro:"buyer"`
	Weight float64 `avro:"weight"`
	Cents  *int64  `avro:"cents"`
	State  string  `avro:"state"`
	Region string  `avro:"region"`
}

// The values of testdata/values.json.
var (
	fullOrder = order{
		"Zoë 😀", -9007199254740993, 1<<31 - 1, 1.5, -0.1, true, new(""), "LOST", []string{"tea", "cup"},
		map[string]int32{"rush": -1}, [2]byte{255, 1}, time.UnixMilli(1767225600123).UTC(), big.NewRat(-129, 100),
	}
	leastOrder = order{State: "NEW", Items: []string{}, Tags: map[string]int32{}, Placed: time.UnixMilli(-1).UTC(), Tax: new(big.Rat)}
	protoOrder = &shoppb.Order{
		Customer: "Zoë", Tags: map[string]int32{"b": 2, "a": -1}, Discount: new(0.0), Coupons: []int64{1, 300},
		Lines:  []*shoppb.Order_Line{{Item: "tea", Price: &shoppb.Money{Currency: "EUR", Cents: -250}}},
		Placed: &timestamppb.Timestamp{Seconds: 1767225600, Nanos: 5},
	}
)

// javaPayload returns what Java's library wrote for a value.
func javaPayload(t *testing.T, name string) string {
	t.Helper()
	var payloads map[string]string
	require.NoError(t, json.Unmarshal([]byte(testdata("java.json")), &payloads))
	require.Contains(t, payloads, name)
	return string(must(hex.DecodeString(payloads[name])))
}

func TestAvroMatchesJava(t *testing.T) {
	_, c := start(t)
	s, next := must(registry.Avro[order](c, testdata("order.avsc"))), must(registry.Avro[nextOrder](c, testdata("order-next.avsc")))
	for name, v := range map[string]order{"avro-full": fullOrder, "avro-least": leastOrder} {
		record := "\x00\x00\x00\x00\x01" + javaPayload(t, name)
		assert.Equal(t, record, write(t, s, v))
		assert.JSONEq(t, string(must(json.Marshal(v))), string(must(json.Marshal(read(t, s, record)))))
		assert.Equal(t, "\x00\x00\x00\x00\x02"+javaPayload(t, name+"-evolved"), write(t, next, read(t, next, record)))
	}
}

func matchesJava[T proto.Message](t *testing.T, c *registry.Client, name, indexes string, v T) {
	t.Helper()
	s := must(registry.Protobuf[T](c))
	record := "\x00\x00\x00\x00\x02" + indexes + javaPayload(t, name) // money.proto is schema 1
	assert.Equal(t, record, write(t, s, v))
	assert.True(t, proto.Equal(v, read(t, s, record)), name)
}

func TestProtobufMatchesJava(t *testing.T) {
	_, c := start(t)
	matchesJava(t, c, "proto-order", "\x00", protoOrder)
	matchesJava(t, c, "proto-empty", "\x00", &shoppb.Order{})
	matchesJava(t, c, "proto-line", "\x04\x00\x02", &shoppb.Order_Line{Item: "tea"}) // after the map's entry type
	matchesJava(t, c, "proto-refund", "\x02\x02", &shoppb.Refund{Amount: &shoppb.Money{Cents: 1}})
}

var update = flag.Bool("update", false, "rewrite testdata/java.json with what Java writes")

func TestVectorsAreWhatJavaWrites(t *testing.T) {
	kafkatest.RequireKafka(t)
	set := &descriptorpb.FileDescriptorSet{File: []*descriptorpb.FileDescriptorProto{
		protodesc.ToFileDescriptorProto(timestamppb.File_google_protobuf_timestamp_proto),
		protodesc.ToFileDescriptorProto(shoppb.File_money_proto),
		protodesc.ToFileDescriptorProto(shoppb.File_order_proto),
	}}
	descriptors, payloads := filepath.Join(t.TempDir(), "shop.pb"), filepath.Join(t.TempDir(), "java.json")
	require.NoError(t, os.WriteFile(descriptors, must(proto.Marshal(set)), 0o600))

	out, err := apache.JavaWith(t.Context(), apache.QuickJVM, "freshet.registry.Encode",
		must(filepath.Abs("testdata")), descriptors, payloads).CombinedOutput()
	require.NoError(t, err, "%s", out)

	written := must(os.ReadFile(payloads))
	if *update {
		require.NoError(t, os.WriteFile("testdata/java.json", append(written, '\n'), 0o644))
	}
	assert.JSONEq(t, testdata("java.json"), string(written))
}
