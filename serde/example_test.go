package serde_test

import (
	"fmt"
	"net/netip"

	"github.com/freshet-go/freshet/serde"
)

func Example() {
	type Order struct {
		Customer string `json:"customer"`
		Cents    int64  `json:"cents"`
	}
	orders := serde.NewTopic("orders", serde.String(), serde.JSON[Order]())

	data, _ := orders.Value.Append(&serde.Context{}, nil, Order{"ada", 1250})
	order, _ := orders.Value.Decode(&serde.Context{}, data)
	fmt.Println(string(data), order.Cents)
	// Output: {"customer":"ada","cents":1250} 1250
}

func ExampleNullable() {
	names := serde.Nullable(serde.String())

	deleted, _ := names.Decode(&serde.Context{}, nil)
	blank, _ := names.Decode(&serde.Context{}, []byte{})
	fmt.Println(deleted.IsNull(), blank.IsNull(), deleted.Or("nobody"))
	// Output: true false nobody
}

func ExampleFuncs() {
	addresses := serde.Funcs(
		func(dst []byte, a netip.Addr) ([]byte, error) { return a.AppendText(dst) },
		func(data []byte) (netip.Addr, error) { return netip.ParseAddr(string(data)) },
	)

	data, _ := addresses.Append(&serde.Context{}, nil, netip.IPv6Loopback())
	fmt.Println(string(data))
	// Output: ::1
}
