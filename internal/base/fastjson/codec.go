package fastjson

import (
	"bytes"
	"encoding/json"
	"reflect"
	"sync"
	"unsafe"
)

// Codec reads and writes values of T. It is safe for concurrent use.
type Codec[T any] struct {
	plan  *plan
	boxes sync.Pool
	// Pointers does the same work in place.
	Pointers *PointerCodec
}

// A box gives a value an address without an allocation for each call.
type box[T any] struct {
	value   T
	decoder decoder
}

// New studies T.
func New[T any]() *Codec[T] {
	pointers := NewPointerCodec(reflect.TypeFor[T]())
	return &Codec[T]{plan: pointers.plan, boxes: sync.Pool{New: func() any { return new(box[T]) }}, Pointers: pointers}
}

// Append adds what [AppendStandard] would for &v.
func (c *Codec[T]) Append(dst []byte, v T) ([]byte, error) {
	if c.plan.kind != kindOther {
		var zero T
		b := c.boxes.Get().(*box[T])
		b.value = v
		out := c.plan.encode(dst, unsafe.Pointer(&b.value), 0)
		b.value = zero
		c.boxes.Put(b)
		if out != nil {
			return out, nil
		}
	}
	own := v
	return AppendStandard(dst, &own)
}

// Decode gives what json.Unmarshal would. The result shares no memory with data.
func (c *Codec[T]) Decode(data []byte) (T, error) {
	var zero T
	if c.plan.kind != kindOther {
		b := c.boxes.Get().(*box[T])
		ok := b.decoder.decode(c.plan, data, unsafe.Pointer(&b.value))
		v := b.value
		b.value = zero
		c.boxes.Put(b)
		if ok {
			return v, nil
		}
	}
	own := new(T)
	if err := json.Unmarshal(data, own); err != nil {
		return zero, err
	}
	return *own, nil
}

// AppendStandard adds encoding/json's text for v, without escapes for HTML.
func AppendStandard(dst []byte, v any) ([]byte, error) {
	out := bytes.NewBuffer(dst)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return dst, err
	}
	return out.Bytes()[:out.Len()-1], nil // less the newline
}

// sliceHeader is the layout of every slice.
type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

func (p *plan) valueAt(at unsafe.Pointer) reflect.Value { return reflect.NewAt(p.typ, at).Elem() }
