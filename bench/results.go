package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// results are all that has been measured, by this invocation and earlier ones.
type results struct {
	Workloads map[string]comparison
	Nexmark   map[string]queryResult
	checks
}

// checks are the results other than the workloads'.
type checks struct {
	// Latency is by linger.ms.
	Latency     map[string]pair[latency] `json:"latency_ms,omitempty"`
	IdlePercent pair[float64]            `json:"idle_cpu_percent,omitzero"`
	Scaling     []growth                 `json:"scaling,omitempty"`
	// Async has the records a second of "sync" and "async".
	Async      map[string]float64 `json:"async_records_per_s,omitempty"`
	Sink       []appendRates      `json:"sink_rows_per_s,omitempty"`
	Savepoint  *savepointCost     `json:"savepoint,omitempty"`
	Page       []pageCost         `json:"page,omitempty"`
	Watermarks *watermarkCost     `json:"watermarks,omitempty"`
}

type pair[T any] struct {
	Freshet *T `json:"freshet,omitempty"`
	Java    *T `json:"java,omitempty"`
}

func (p pair[T]) complete() bool { return p.Freshet != nil && p.Java != nil }

// comparison is a workload's result.
type comparison struct {
	pair[figures]
	Floor *figures `json:"floor,omitempty"`
}

type figures struct {
	RecordsPerSecond    float64 `json:"records_per_s"`
	RecordsPerCPUSecond float64 `json:"records_per_cpu_s"`
	PeakMB              float64 `json:"peak_rss_mb"`
	BudgetMB            float64 `json:"budget_mb,omitempty"` // Freshet's memory.max.bytes
	JITShare            float64 `json:"jit_share,omitempty"` // of a JVM's CPU time while it was timed, and left out
	FirstRecordSeconds  float64 `json:"first_record_s"`
	Records             int64   `json:"records"`
	Runs                int     `json:"runs"`
	Collector           string  `json:"collector,omitempty"`
}

type latency struct {
	Median float64 `json:"p50"`
	P99    float64 `json:"p99"`
}

type growth struct {
	Name   string  `json:"name"`
	Change string  `json:"change"`
	Small  figures `json:"small"`
	Large  figures `json:"large"`
}

func (r *results) files() map[string]any {
	return map[string]any{"results.json": &r.Workloads, "nexmark.json": &r.Nexmark, "checks.json": &r.checks}
}

func readResults(dir string) (*results, error) {
	r := &results{Workloads: map[string]comparison{}, Nexmark: map[string]queryResult{}}
	for name, contents := range r.files() {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err == nil {
			err = json.Unmarshal(data, contents)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s: %w; delete it to start afresh", filepath.Join(dir, name), err)
		}
	}
	return r, os.MkdirAll(dir, 0o755)
}

func (r *results) write(dir string) error {
	for name, contents := range r.files() {
		data, err := json.MarshalIndent(contents, "", "  ")
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), append(data, '\n'), 0o644)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
