package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// Order is what a customer asks for.
type Order struct {
	Product  string `json:"product"`
	Quantity int64  `json:"quantity"`
}

// Priced is an order with its total.
type Priced struct {
	Order
	Cents int64 `json:"cents"`
}

var (
	orders = serde.NewTopic("orders", serde.String(), serde.JSON[Order]())
	priced = serde.NewTopic("priced-orders", serde.String(), serde.JSON[Priced]())
)

func topology(c catalog, concurrency int) (*streams.Topology, error) {
	b := streams.NewBuilder()
	streams.MapValuesAsync(streams.From(b, orders), c.price,
		streams.Concurrency(concurrency), streams.CallTimeout(time.Second), streams.CallRetries(3, 50*time.Millisecond),
	).To(priced)
	return b.Build()
}

// catalog is a client of the price service.
type catalog struct {
	client *http.Client
	url    string
}

// price tells an order that can never be priced, which goes to the error policy, from a service
// that is down, which the app waits out.
func (c catalog) price(ctx context.Context, _ string, o Order) (Priced, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url+"/price?product="+url.QueryEscape(o.Product), nil)
	if err != nil {
		return Priced{}, streams.Permanent(err)
	}
	resp, err := c.client.Do(req)
	if err != nil {
		return Priced{}, serde.Outage(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusNotFound {
		return Priced{}, streams.Permanent(fmt.Errorf("there is no product %q", o.Product))
	} else if resp.StatusCode != http.StatusOK {
		return Priced{}, serde.Outage(fmt.Errorf("the price service said %s", resp.Status))
	}
	var cents int64
	if err := json.NewDecoder(io.LimitReader(resp.Body, 1<<10)).Decode(&cents); err != nil {
		return Priced{}, serde.Outage(err)
	}
	return Priced{o, cents * o.Quantity}, nil
}
