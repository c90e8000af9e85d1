package registry

import (
	"encoding/binary"
	"fmt"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// messagePrefixes returns the ways that a Protobuf payload can start if it holds the named
// message. The first is the one to write.
//
// A prefix is a path through the schema's nested messages: its length, then each index, all as
// zigzag varints. A lone 0 is short for the path [0].
func messagePrefixes(s schema, name protoreflect.FullName) ([][]byte, error) {
	file, compiled, err := parseProto(unwrap(s))
	if err != nil {
		return nil, fmt.Errorf("invalid Protobuf schema: %w", err)
	}
	all := listMessages(file.GetMessageType(), place{name: protoreflect.FullName(file.GetPackage())}, compiled)
	at := slices.IndexFunc(all, func(p place) bool { return p.name == name })
	if at < 0 {
		return nil, fmt.Errorf("the schema has no message %s", name)
	}
	found := all[at]
	if slices.Equal(found.declared, []int64{0}) {
		return [][]byte{{0}, encodePath(found.declared)}, nil
	}
	prefixes := [][]byte{encodePath(found.declared)}
	if !slices.ContainsFunc(all, func(p place) bool { return slices.Equal(p.declared, found.compiled) }) {
		prefixes = append(prefixes, encodePath(found.compiled))
	}
	return prefixes, nil
}

// place is where a message is. Java counts the messages that the text declares. A client that
// counts in a compiled descriptor also counts the entry type that each map field implies.
type place struct {
	name               protoreflect.FullName
	declared, compiled []int64
}

func listMessages(messages []*descriptorpb.DescriptorProto, outer place, entriesDeclared bool) []place {
	var all []place
	var declared int64
	for i, m := range messages {
		if m.GetOptions().GetMapEntry() && !entriesDeclared {
			continue
		}
		p := place{
			name:     outer.name.Append(protoreflect.Name(m.GetName())),
			declared: append(slices.Clip(outer.declared), declared),
			compiled: append(slices.Clip(outer.compiled), int64(i)),
		}
		all = append(append(all, p), listMessages(m.GetNestedType(), p, entriesDeclared)...)
		declared++
	}
	return all
}

func encodePath(path []int64) []byte {
	out := binary.AppendVarint(nil, int64(len(path)))
	for _, index := range path {
		out = binary.AppendVarint(out, index)
	}
	return out
}
