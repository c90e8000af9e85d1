package main

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"time"
)

var prices = map[string]int64{"tea": 350, "coffee": 420, "cake": 510}

// service stands for a slow and somewhat unreliable price service.
type service struct {
	delay time.Duration
	calls atomic.Int64
}

// failEvery is how many calls there are to each failure.
const failEvery = 500

func (s *service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case <-time.After(s.delay):
	case <-r.Context().Done():
		return
	}
	cents, ok := prices[r.URL.Query().Get("product")]
	switch {
	case s.calls.Add(1)%failEvery == 1:
		w.WriteHeader(http.StatusServiceUnavailable)
	case !ok:
		w.WriteHeader(http.StatusNotFound)
	default:
		fmt.Fprint(w, cents)
	}
}
