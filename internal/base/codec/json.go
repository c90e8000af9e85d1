package codec

import (
	"bytes"
	"fmt"
	"reflect"

	"github.com/freshet-go/freshet/internal/base/fastjson"
	"github.com/freshet-go/freshet/serde"
)

// JSON returns a serde.Serde[T] with the bytes of serde.JSON, or nil unless T is a struct with fields to
// write, or a pointer, slice, array or map that leads to one. Naming serde.JSON[T] here would compile
// it for every type in every program.
func (t *Type) JSON() any {
	inner, seen := t.Reflect, map[reflect.Type]bool{}
	for inner.Kind() != reflect.Struct || IsOptional(inner) {
		switch kind := inner.Kind(); {
		case seen[inner]:
			return nil
		case kind == reflect.Struct:
			seen[inner], inner = true, inner.Field(0).Type
		case kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Array || kind == reflect.Map:
			seen[inner], inner = true, inner.Elem()
		default:
			return nil
		}
	}
	if fastjson.HidesAllFields(inner) {
		return nil
	}
	s := reflect.New(t.json).Interface()
	*refsOf(s) = refJSON{t, fastjson.NewPointerCodec(t.Reflect)}
	return s
}

// refJSON reads and writes Refs.
type refJSON struct {
	of    *Type
	codec *fastjson.PointerCodec
}

func (j *refJSON) append(_ *serde.Context, dst []byte, v Ref) ([]byte, error) {
	return j.codec.Append(dst, v)
}

func (j *refJSON) decode(_ *serde.Context, data []byte, into Ref) error {
	if err := j.codec.Decode(data, into); err != nil {
		return fmt.Errorf("not the JSON of a %v: %w", j.of, err)
	}
	if kind := j.of.Reflect.Kind(); (kind == reflect.Struct || kind == reflect.Array) && bytes.TrimSpace(data)[0] == 'n' && !j.of.Optional {
		return serde.ErrNull
	}
	return nil
}

// refsOf returns the refJSON behind a serde that [Type.JSON] made, and nil for any other.
func refsOf(s any) *refJSON {
	if v, plain := reflect.ValueOf(s), reflect.TypeFor[*refJSON](); s != nil && v.CanConvert(plain) {
		return v.Convert(plain).Interface().(*refJSON)
	}
	return nil
}

// inPlace spares serde.JSON its copies of each value. Errors and nulls are still the serde's to judge.
func inPlace(c *fastjson.PointerCodec, bySerde decodeFunc) (appendFunc, decodeFunc) {
	return func(_ *serde.Context, dst []byte, v Ref) ([]byte, error) { return c.Append(dst, v) },
		func(sc *serde.Context, data []byte, into Ref) error {
			if len(data) > 0 && data[0] > ' ' && data[0] != 'n' && c.Decode(data, into) == nil {
				return nil
			}
			return bySerde(sc, data, into)
		}
}

// typedJSON is a refJSON as a serde.Serde[T]. Each method is compiled for every type, so it has few.
type typedJSON[T any] refJSON

func (j *typedJSON[T]) Append(sc *serde.Context, dst []byte, v T) ([]byte, error) {
	return (*refJSON)(j).append(sc, dst, &v)
}

func (j *typedJSON[T]) Decode(sc *serde.Context, data []byte) (v T, err error) {
	err = (*refJSON)(j).decode(sc, data, &v)
	return v, err
}

// Format is for the upgrade check, to which this is serde.JSON.
func (j *typedJSON[T]) Format() (string, reflect.Type) { return "JSON", j.of.Reflect }
