// Package trippb has the Protobuf messages that are exchanged with Python.
package trippb

//go:generate protoc --go_out=. --go_opt=paths=source_relative place.proto trip.proto
