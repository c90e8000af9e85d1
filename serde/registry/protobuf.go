package registry

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/freshet-go/freshet/serde"
)

// Protobuf reads and writes a generated message type, such as *shoppb.Order. Its schema is the message's file;
// imports become references under their paths. A record of a message with another full name is a bad record.
// Unknown fields are kept.
func Protobuf[T proto.Message](c *Client, opts ...Option) (serde.Serde[T], error) {
	var zero T
	if t := reflect.TypeFor[T](); t.Kind() != reflect.Pointer || t.String() == "*dynamicpb.Message" {
		return nil, fmt.Errorf("%v is not a generated Protobuf message type", t)
	}
	o := newOptions(opts)
	if o.validate {
		return nil, errValidate
	}
	if len(o.references) > 0 {
		return nil, errors.New("a Protobuf serde takes no References: they come from the message's imports")
	}
	typ := zero.ProtoReflect().Type()
	file, err := spellFile(typ.Descriptor().ParentFile(), compiledSpelling, map[string]Reference{})
	if err != nil {
		return nil, err
	}
	source, err := spellFile(typ.Descriptor().ParentFile(), sourceSpelling, map[string]Reference{})
	if err != nil {
		return nil, err
	}
	name := typ.Descriptor().FullName()
	return newWireSerde(c, o, format[T]{
		own:     schema{sr.TypeProtobuf, file.Schema, file.References},
		plain:   schema{sr.TypeProtobuf, source.Schema, source.References},
		record:  string(name),
		outline: protoOutline(typ.Descriptor()),
		encoder: func(s schema, _ bool) (encoder[T], error) { return protoEncoder[T](s, name) },
		decoder: func(writer schema) (decoder[T], error) { return protoDecoder[T](writer, typ) },
	}), nil
}

func protoEncoder[T proto.Message](s schema, name protoreflect.FullName) (encoder[T], error) {
	prefixes, err := messagePrefixes(s, name)
	if err != nil {
		return nil, err
	}
	return func(dst []byte, v T) ([]byte, error) {
		if !v.ProtoReflect().IsValid() {
			return nil, errors.New("the message is nil: use serde.Nullable to write a null")
		}
		return proto.MarshalOptions{Deterministic: true}.MarshalAppend(append(dst, prefixes[0]...), v)
	}, nil
}

func protoDecoder[T proto.Message](writer schema, typ protoreflect.MessageType) (decoder[T], error) {
	name := typ.Descriptor().FullName()
	prefixes, err := messagePrefixes(writer, name)
	if err != nil {
		return nil, err
	}
	return func(payload []byte) (v T, err error) {
		for _, prefix := range prefixes {
			if body, ok := bytes.CutPrefix(payload, prefix); ok {
				v = typ.New().Interface().(T)
				return v, proto.Unmarshal(body, v)
			}
		}
		return v, fmt.Errorf("its message indexes are not those of %s", name)
	}, nil
}

// protoOutline lists a message's own fields, in a way that no version of the printer changes.
func protoOutline(message protoreflect.MessageDescriptor) (outline string) {
	for i := range message.Fields().Len() {
		f := message.Fields().Get(i)
		outline += fmt.Sprintln(f.Number(), f.Name(), int(f.Kind()))
	}
	return outline
}
