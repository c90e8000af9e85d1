//go:build tidy

package main

// No program links this. It keeps in go.mod a genproto from after that module was split. With the older
// one that Pebble's dependencies name, "go mod tidy" fails with "ambiguous import" in any module that
// uses both streams and serde/registry, as interop does.
import _ "google.golang.org/genproto/protobuf/field_mask"
