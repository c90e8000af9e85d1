// Package shoppb has the Protobuf messages of the tests and examples.
package shoppb

//go:generate protoc --go_out=. --go_opt=paths=source_relative money.proto order.proto
