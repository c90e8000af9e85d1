package fastjson

import (
	"encoding/json"
	"reflect"
	"sync"
)

// PointerCodec is a [Codec] for a type that is known only at run time. It takes pointers to that type.
type PointerCodec struct {
	plan     *plan
	decoders sync.Pool
}

// NewPointerCodec studies t.
func NewPointerCodec(t reflect.Type) *PointerCodec {
	return &PointerCodec{plan: compile(t), decoders: sync.Pool{New: func() any { return new(decoder) }}}
}

// Append adds what [AppendStandard] would.
func (c *PointerCodec) Append(dst []byte, p any) ([]byte, error) {
	if c.plan.kind != kindOther {
		if out := c.plan.encode(dst, reflect.ValueOf(p).UnsafePointer(), 0); out != nil {
			return out, nil
		}
	}
	return AppendStandard(dst, p)
}

// Decode replaces the value at p with what json.Unmarshal would give.
func (c *PointerCodec) Decode(data []byte, p any) error {
	v := reflect.ValueOf(p)
	if v.Elem().SetZero(); c.plan.kind != kindOther {
		d := c.decoders.Get().(*decoder)
		ok := d.decode(c.plan, data, v.UnsafePointer())
		if c.decoders.Put(d); ok {
			return nil
		}
	}
	own := reflect.New(c.plan.typ) // An UnmarshalJSON may keep its address, and p is used again.
	err := json.Unmarshal(data, own.Interface())
	v.Elem().Set(own.Elem())
	return err
}
