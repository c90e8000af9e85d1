package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/freshet-go/freshet/bench/internal/app"
	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/interop/observe"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/streams/monitor"
)

const (
	// mostPageCost is the goal for the share of throughput that an open page costs.
	mostPageCost = 0.02
	// Pairs are added until the cost is known to within pageMargin, or there are pairsPerRun for each of -runs.
	pageMargin, leastPairs, pairsPerRun = mostPageCost / 2, 8, 10
	pageToken                           = "benchmark"
)

// pageCost compares an app that has no monitor with one whose page is open.
type pageCost struct {
	Name string `json:"name"`
	// Rate and PerCPU have, for each pair of runs, the share that was lost.
	Rate   []float64 `json:"rate"`
	PerCPU []float64 `json:"per_cpu"`
}

// openPage runs the two at the same time, since runs in turn differ by ten times what is to be
// measured. Each then has half of the machine, so the monitor's steady work weighs double.
func (h *harness) openPage(ctx context.Context) error {
	h.results.Page = nil
	counting, err := hopping(nil)(h.scaled)
	if err != nil {
		return err
	}
	var all []pageCost
	for _, t := range []trial{streamOf("json", bids(h.scaled(4e6))), counting} {
		cost := pageCost{Name: t.topology}
		for i := range pairsPerRun * h.runs {
			plain, watched, err := h.measurePair(ctx, t, i)
			if err != nil {
				return err
			}
			cost.Rate = append(cost.Rate, 1-watched.RecordsPerSecond/plain.RecordsPerSecond)
			cost.PerCPU = append(cost.PerCPU, 1-watched.RecordsPerCPUSecond/plain.RecordsPerCPUSecond)
			say("  %-6s %9.0f per CPU-second with the page, and %9.0f without", t.topology, watched.RecordsPerCPUSecond, plain.RecordsPerCPUSecond)
			if i+1 >= leastPairs && estimateOf(cost.PerCPU).margin <= pageMargin {
				break
			}
		}
		all = append(all, cost)
	}
	h.results.Page = all
	return nil
}

// measurePair takes turns in which app starts first, and checks the output of a trial's first pair.
func (h *harness) measurePair(ctx context.Context, t trial, turn int) (plain, watched figures, err error) {
	var jobs [2]app.Job
	if jobs[0], err = h.prepare(ctx, "page-"+t.topology, freshet, t); err != nil {
		return plain, watched, err
	}
	address, err := freeAddress()
	if err != nil {
		return plain, watched, err
	}
	jobs[1] = jobs[0]
	jobs[0].Profile, jobs[1].Settings = "", map[string]string{config.ApplicationServer: address}
	closePage := openPageAt(ctx, address)
	defer closePage()
	var apps [2]*process
	for _, i := range []int{turn % 2, 1 - turn%2} {
		if apps[i], err = h.start(ctx, freshet, jobs[i], t.inputs[0].partitions); err != nil {
			return plain, watched, err
		}
		defer apps[i].release()
	}
	plain, plainErr := apps[0].time()
	watched, err = apps[1].time()
	if closePage() == 0 && err == nil {
		err = errors.New("the monitor never answered")
	}
	err = errors.Join(err, plainErr)
	for _, p := range apps {
		if err == nil {
			err = p.stop()
		}
		if err == nil && turn == 0 {
			_, err = h.checkOutput(ctx, p.job, t)
		}
	}
	return plain, watched, err
}

func freeAddress() (string, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return free.Addr().String(), free.Close()
}

// openPageAt makes the requests of an unlocked page until closePage, which counts the answers to its poll.
func openPageAt(ctx context.Context, address string) (closePage func() int64) {
	ctx, stop := context.WithCancel(ctx)
	var polls sync.WaitGroup
	var answers atomic.Int64
	for route, interval := range map[string]time.Duration{"app": time.Second, "history": 5 * time.Second, "end": time.Second} {
		polls.Go(func() {
			for pause := time.Duration(0); observe.Sleep(ctx, pause) == nil; {
				if pause = 50 * time.Millisecond; get(ctx, "http://"+address+"/api/"+route) {
					if pause = interval; route == "app" {
						answers.Add(1)
					}
				}
			}
		})
	}
	return func() int64 {
		stop()
		polls.Wait()
		return answers.Load()
	}
}

// get reports whether the monitor has answered.
func get(ctx context.Context, url string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	request.Header.Set("Authorization", "Bearer "+pageToken)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	_, err = io.Copy(io.Discard, response.Body)
	return errors.Join(err, response.Body.Close()) == nil && response.StatusCode < http.StatusMultipleChoices
}

// serveMonitor is Freshet's side of that. It serves until the process ends.
func serveMonitor(address string) func(*streams.App) error {
	return func(app *streams.App) error {
		m, err := monitor.New(app, monitor.Token(pageToken))
		if err != nil {
			return err
		}
		listener, err := net.Listen("tcp", address)
		if err == nil {
			go func() {
				say("the monitor: %v", (&http.Server{Handler: m, ReadHeaderTimeout: patience}).Serve(listener))
			}()
		}
		return err
	}
}

// estimate is the mean of some shares, and half the width of its 95% confidence interval.
type estimate struct{ mean, margin float64 }

// estimateOf needs leastPairs shares or more.
func estimateOf(shares []float64) (e estimate) {
	n, squares := float64(len(shares)), 0.0
	for _, share := range shares {
		e.mean += share / n
	}
	for _, share := range shares {
		squares += (share - e.mean) * (share - e.mean)
	}
	student := 1.96 + 2.5/(n-1.8) // Within 0.01 of Student's t, from 8 on.
	e.margin = student * math.Sqrt(squares/(n-1)/n)
	return e
}

func (e estimate) String() string { return fmt.Sprintf("%.1f%% ± %.1f", 100*e.mean, 100*e.margin) }

// judge goes by the CPU time, which is the steadier. The rate would show a wait that takes none.
func (c pageCost) judge() string {
	perCPU, rate := estimateOf(c.PerCPU), estimateOf(c.Rate)
	goals := []goal{{"CPU", perCPU.mean-perCPU.margin < mostPageCost}, {"rate", rate.mean-rate.margin < mostPageCost}}
	if verdict(goals...) == verdict() && perCPU.mean+perCPU.margin >= mostPageCost {
		return "**too noisy to tell**"
	}
	return verdict(goals...)
}

func (r *results) pageTable() string {
	t := newTable("Workload", "Pairs of runs", "Lost per CPU-second", "Lost per second", "Goal")
	for _, c := range r.Page {
		t.row("`"+c.Name+"`", strconv.Itoa(len(c.Rate)), "**"+estimateOf(c.PerCPU).String()+"**", estimateOf(c.Rate).String(), c.judge())
	}
	return t.String()
}
