// Package formats has only tests. For each format version, testdata holds what a small app with
// every kind of store left behind: its state directory, its topics and commits, and its topology's
// description. Every later release must be able to go on from them.
package formats
