package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/freshet-go/freshet/bench/internal/app"
)

// overheadMB is what a process may hold beyond memory.max.bytes, for code, stacks and connections.
const overheadMB = 64

const chartFile = "performance.svg"

// table is Markdown.
type table struct{ strings.Builder }

func newTable(headings ...string) *table {
	t := new(table)
	t.row(headings...)
	t.WriteString(strings.Repeat("|---", len(headings)) + "|\n")
	return t
}

func (t *table) row(cells ...string) { t.WriteString("| " + strings.Join(cells, " | ") + " |\n") }

// short gives a number to three digits, in thousands or millions.
func short[N int64 | float64](n N) string {
	rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.3g", float64(n)), 64)
	switch {
	case rounded >= 1e6:
		return fmt.Sprintf("%.3gM", rounded/1e6)
	case rounded >= 1e3:
		return fmt.Sprintf("%.3gk", rounded/1e3)
	}
	return fmt.Sprint(rounded)
}

// goal is a condition, and its name for when it is missed.
type goal struct {
	name string
	met  bool
}

func verdict(goals ...goal) string {
	var missed []string
	for _, g := range goals {
		if !g.met {
			missed = append(missed, g.name)
		}
	}
	if missed == nil {
		return "met"
	}
	return "**missed**: " + strings.Join(missed, ", ")
}

func (f figures) withinBudget() bool { return f.PeakMB <= f.BudgetMB+overheadMB }

func ratio(p comparison) float64 {
	return p.Freshet.RecordsPerCPUSecond / p.Java.RecordsPerCPUSecond
}

func (r *results) workloadTable() string {
	t := newTable("Workload", "Records", "Per CPU-second", "Ratio", "Target", "Floor", "Per second", "Peak MB", "Share", "Target", "Runs", "Goals")
	for _, w := range workloads {
		p := r.Workloads[w.name]
		if !p.complete() {
			continue
		}
		f, j, floor := p.Freshet, p.Java, ""
		if p.Floor != nil {
			floor = fmt.Sprintf("%s (%.1fx)", short(p.Floor.RecordsPerCPUSecond), p.Floor.RecordsPerCPUSecond/f.RecordsPerCPUSecond)
		}
		t.row("`"+w.name+"`", short(f.Records), short(f.RecordsPerCPUSecond)+" / "+short(j.RecordsPerCPUSecond),
			fmt.Sprintf("**%.1fx**", ratio(p)), fmt.Sprintf("%gx", w.target), floor, short(f.RecordsPerSecond)+" / "+short(j.RecordsPerSecond),
			fmt.Sprintf("%.0f / %.0f", f.PeakMB, j.PeakMB), fmt.Sprintf("**%.0f%%**", 100*f.PeakMB/j.PeakMB), fmt.Sprintf("%.0f%%", 100*w.memory), strconv.Itoa(f.Runs),
			verdict(goal{"ratio", ratio(p) >= w.target}, goal{"rate", f.RecordsPerSecond > j.RecordsPerSecond}, goal{"memory", f.PeakMB <= j.PeakMB*w.memory}))
	}
	return t.String()
}

func (r *results) responseTable() string {
	t := newTable("Measure", "Freshet", "Java", "Goal", "")
	for _, name := range []string{"copy", "window"} {
		if p := r.Workloads[name]; p.complete() {
			t.row("Start to first record, `"+name+"`", fmt.Sprintf("%.2f s", p.Freshet.FirstRecordSeconds), fmt.Sprintf("%.2f s", p.Java.FirstRecordSeconds),
				"0.3 s", verdict(goal{"time", p.Freshet.FirstRecordSeconds <= 0.3}))
		}
	}
	for _, linger := range lingers {
		if p := r.Latency[linger]; p.complete() {
			show := func(l *latency) string { return fmt.Sprintf("%.1f ms (%.1f)", l.P99, l.Median) }
			t.row("99th percentile (and median) latency, `linger.ms="+linger+"`", show(p.Freshet), show(p.Java),
				"Java's", verdict(goal{"latency", p.Freshet.P99 <= p.Java.P99}))
		}
	}
	if p := r.IdlePercent; p.complete() {
		t.row("Share of a core when idle", fmt.Sprintf("%.1f%%", *p.Freshet), fmt.Sprintf("%.1f%%", *p.Java), "under 1%", verdict(goal{"CPU", *p.Freshet < 1}))
	}
	return t.String()
}

func (r *results) scalingTable() string {
	t := newTable("Ten times the", "Change", "CPU ns a record", "Growth", "Peak MB", "Budget", "Goals")
	for _, g := range r.Scaling {
		factor := g.Small.RecordsPerCPUSecond / g.Large.RecordsPerCPUSecond
		t.row(g.Name, g.Change, fmt.Sprintf("%.0f to %.0f", 1e9/g.Small.RecordsPerCPUSecond, 1e9/g.Large.RecordsPerCPUSecond),
			fmt.Sprintf("%.1fx", factor), fmt.Sprintf("%.0f to %.0f", g.Small.PeakMB, g.Large.PeakMB), fmt.Sprintf("%.0f", g.Large.BudgetMB),
			verdict(goal{"time", factor <= 2}, goal{"memory", g.Small.withinBudget() && g.Large.withinBudget()}))
	}
	return t.String()
}

func (r *results) asyncTable() string {
	t := newTable("Call", "Synchronous, per second", "Asynchronous, per second", "Ratio", "Target", "Goal")
	if r.Async != nil {
		factor := r.Async["async"] / r.Async["sync"]
		t.row(fmt.Sprintf("%d ms", app.Call.Milliseconds()), short(r.Async["sync"]), short(r.Async["async"]),
			fmt.Sprintf("**%.0fx**", factor), "50x", verdict(goal{"ratio", factor >= 50}))
	}
	return t.String()
}

// section is a generated part of the page. It lies between <!-- name --> and <!-- end -->.
type section struct{ name, text string }

func (s section) empty() bool { return strings.Count(s.text, "\n") <= 2 }

func (r *results) sections() []section {
	return []section{
		{"workloads", r.workloadTable()}, {"nexmark", r.nexmarkTable()}, {"response", r.responseTable()}, {"scaling", r.scalingTable()}, {"async", r.asyncTable()},
		{"sink", r.sinkTable()}, {"savepoint", r.savepointTable()}, {"page", r.pageTable()},
		{"backlogs", r.Watermarks.backlogTable()}, {"finals", r.Watermarks.finalTable()},
	}
}

func (r *results) summary() (text string) {
	for _, s := range r.sections() {
		if !s.empty() {
			text += "\n" + s.text
		}
	}
	return text
}

// rewrite replaces the page's tables, and the chart beside it.
func (r *results) rewrite(path string) error {
	if r.summary() == "" {
		return errors.New("there are no results to report: run the benchmark first")
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	page := string(data)
	for _, s := range r.sections() {
		if s.empty() {
			continue
		}
		if s.name == "workloads" {
			s.text += "\n![Freshet's records per CPU-second over Java's, with each target](" + chartFile + ")\n"
			if err := os.WriteFile(filepath.Join(filepath.Dir(path), chartFile), []byte(r.chart()), 0o644); err != nil {
				return err
			}
		}
		begin, end := "<!-- "+s.name+" -->\n", "<!-- end -->"
		before, rest, _ := strings.Cut(page, begin)
		_, after, found := strings.Cut(rest, end)
		if !found {
			return fmt.Errorf("%s has no lines %q and %q to write between", path, strings.TrimSpace(begin), end)
		}
		page = before + begin + s.text + "\n" + end + after
	}
	return os.WriteFile(path, []byte(page), 0o644)
}
