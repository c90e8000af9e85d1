// Package standby keeps a task's stores up to date from their changelogs, until the task may run.
//
// # Migrations
//
// A header in the changelog tells a store's new values from its old ones. Every copy marks the old values that
// it has or replays. A promoted [Replica] converts the marked ones and logs them, in commits that repeat the
// task's offsets, before the task runs. A converted record replaces the mark in every copy, so no cursor is
// kept, and no crash can make a value be skipped or converted twice. The last commit says that the task is
// through; once all do, the leader notes that in the manifest.
//
// Each store's last migration stays part of the shape that the group's members compare, with the option
// Migrate or without. So old code never shares a group with it, and the option can go in a rolling deploy.
package standby
