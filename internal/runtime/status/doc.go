// Package status is what an instance shows of itself. Its owners write to a [Recorder], and the
// monitor and queries read immutable snapshots from it. Nothing in the runtime is steered by it.
//
// # What the monitor knows
//
// While the app runs, the monitor samples the snapshot each second, pings the brokers with a client of its
// own, and asks the other instances for their reports. A request only merges what is already there, so it
// never waits for a broker or a peer.
//
// A task has no clock, so it is profiled from outside. Every 20 ms the monitor adds the time to a counter of
// each task that is working. When a record next passes between two operators, the one that was running takes
// it. Hot keys come from a few hundred samples a second of each input.
package status
