// Command world runs one simulated app through one history of faults. It prints that history as it
// goes, and then a check.Result as JSON. Package simulation builds it, with the tag synctests that
// franz-go needs for virtual time, and starts a process for each run.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func main() {
	seed := flag.Uint64("seed", 0, "with -run, decides the app, its settings, its input and the faults")
	run := flag.Uint64("run", 0, "the number of the run")
	flag.Parse()
	debug.SetTraceback("all")
	debug.SetGCPercent(400)
	var ticks atomic.Int64
	go watchClock(&ticks)
	simulate := func(*testing.T) {
		go func() {
			for range time.Tick(100 * time.Millisecond) {
				ticks.Add(1)
			}
		}()
		time.AfterFunc(3*(faultTime+recoveryTime), func() { panic("the run has not ended") })
		must(json.NewEncoder(os.Stdout).Encode(newWorld(newScenario(*seed, *run)).run()))
		os.Exit(0) // Crashed instances may still have goroutines, which a bubble would wait for.
	}
	// Only a test can have a bubble.
	testing.Main(nil, []testing.InternalTest{{Name: "World", F: func(t *testing.T) { synctest.Test(t, simulate) }}}, nil, nil)
}

// watchClock ends the process if virtual time stands still. It does while a goroutine spins, or
// waits for a mutex whose holder waits for time to pass.
func watchClock(ticks *atomic.Int64) {
	const patience = 30
	for still, last := 0, int64(-1); still < patience; still++ {
		time.Sleep(time.Second)
		if now := ticks.Load(); now != last {
			still, last = 0, now
		}
	}
	stacks := make([]byte, 16<<20)
	fmt.Printf("virtual time has stood still for %d s, because of these goroutines:\n", patience)
	for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
		if state, _, _ := strings.Cut(stack, "\n"); strings.Contains(state, "synctest bubble") && !strings.Contains(state, "(durable)") {
			fmt.Println(stack)
		}
	}
	os.Exit(1)
}

// must ends the run over a fault of the simulation's own.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
