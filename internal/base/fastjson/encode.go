package fastjson

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"math/bits"
	"reflect"
	"strconv"
	"time"
	"unsafe"
)

// encode appends the value that at points to. It gives up by returning nil.
func (p *plan) encode(dst []byte, at unsafe.Pointer, depth int) []byte {
	switch p.kind {
	case kindString:
		return appendString(dst, *(*string)(at))
	case kindInt:
		return appendInt(dst, loadInt(at, p.size))
	case kindUint:
		return strconv.AppendUint(dst, uint64(loadInt(at, p.size))&(math.MaxUint64>>(64-8*p.size)), 10)
	case kindBool:
		return strconv.AppendBool(dst, *(*bool)(at))
	case kindFloat:
		if p.size == 4 {
			return appendFloat(dst, *(*float32)(at), 32)
		}
		return appendFloat(dst, *(*float64)(at), 64)
	case kindTime:
		out, err := (*time.Time)(at).AppendText(append(dst, '"'))
		if err != nil {
			return nil
		}
		return append(out, '"')
	case kindStruct:
		return p.encodeStruct(dst, at, depth)
	case kindOther:
		out, err := AppendStandard(dst, reflect.NewAt(p.typ, at).Interface())
		if err != nil {
			return nil
		}
		return out
	default:
		return p.encodeReference(dst, at, depth+1)
	}
}

// encodeReference writes a pointer or a slice; the first word of either is nil for null.
func (p *plan) encodeReference(dst []byte, at unsafe.Pointer, depth int) []byte {
	target := *(*unsafe.Pointer)(at)
	switch {
	case target == nil:
		return append(dst, "null"...)
	case depth > maxDepth:
		return nil
	case p.kind == kindPointer:
		return p.elem.encode(dst, target, depth)
	case p.kind == kindBytes:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), *(*[]byte)(at)), '"')
	}
	dst = append(dst, '[')
	for i := range (*sliceHeader)(at).len {
		if i > 0 {
			dst = append(dst, ',')
		}
		if dst = p.elem.encode(dst, unsafe.Add(target, uintptr(i)*p.elem.size), depth); dst == nil {
			return nil
		}
	}
	return append(dst, ']')
}

func (p *plan) encodeStruct(dst []byte, base unsafe.Pointer, depth int) []byte {
	start := len(dst)
	for i := range p.fields {
		f := &p.fields[i]
		at := unsafe.Add(base, f.offset)
		if f.omitEmpty && f.isEmpty(at) || f.omitZero && f.isZero(at) {
			continue
		}
		switch dst = append(dst, f.key...); {
		case f.kind == kindString:
			dst = appendString(dst, *(*string)(at))
		case f.kind == kindInt && f.size == 8:
			dst = appendInt(dst, *(*int64)(at))
		default:
			dst = f.encode(dst, at, depth)
		}
		if dst == nil {
			return nil
		}
	}
	if len(dst) == start {
		return append(dst, "{}"...)
	}
	dst[start] = '{' // over the first key's comma
	return append(dst, '}')
}

func (p *plan) isEmpty(at unsafe.Pointer) bool {
	switch p.kind {
	case kindString:
		return *(*string)(at) == ""
	case kindInt, kindUint, kindBool:
		return loadInt(at, p.size) == 0
	case kindPointer:
		return *(*unsafe.Pointer)(at) == nil
	default:
	}
	switch v := p.valueAt(at); v.Kind() {
	case reflect.Array, reflect.Map, reflect.Slice, reflect.String:
		return v.Len() == 0
	case reflect.Struct, reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return false
	default:
		return v.IsZero()
	}
}

func (p *plan) isZero(at unsafe.Pointer) bool {
	if p.kind == kindTime {
		return (*time.Time)(at).IsZero()
	}
	return p.valueAt(at).IsZero()
}

func loadInt(at unsafe.Pointer, size uintptr) int64 {
	switch size {
	case 8:
		return *(*int64)(at)
	case 4:
		return int64(*(*int32)(at))
	case 2:
		return int64(*(*int16)(at))
	default:
		return int64(*(*int8)(at))
	}
}

// appendInt writes eight digits at a time.
func appendInt(dst []byte, n int64) []byte {
	switch {
	case n <= 0 || n >= 1e16:
		return strconv.AppendInt(dst, n, 10)
	case n >= 1e8:
		return binary.LittleEndian.AppendUint64(appendInt(dst, n/1e8), eightDigits(uint64(n%1e8))|zeroDigits)
	}
	w := eightDigits(uint64(n))
	leading := bits.TrailingZeros64(w) / 8
	dst = binary.LittleEndian.AppendUint64(dst, (w|zeroDigits)>>(8*leading))
	return dst[:len(dst)-leading]
}

const zeroDigits = 0x3030303030303030

// eightDigits gives each digit of a number below 1e8 a byte, the first lowest. It halves the number
// three times, and divides all parts at once by multiplying.
func eightDigits(n uint64) uint64 {
	w := n/1e4 | n%1e4<<32
	hundreds := w * 5243 >> 19 & 0x0000007f0000007f
	w = hundreds | (w-100*hundreds)<<16
	tens := w * 103 >> 10 & 0x000f000f000f000f
	return tens | (w-10*tens)<<8
}

// appendFloat uses an exponent where JavaScript does, without a leading zero.
func appendFloat[F float32 | float64](dst []byte, f F, width int) []byte {
	switch size := max(f, -f); {
	case size == 0, size >= 1e-6 && size < 1e21:
		return strconv.AppendFloat(dst, float64(f), 'f', -1, width)
	case math.IsNaN(float64(f)), math.IsInf(float64(f), 0):
		return nil
	}
	dst = strconv.AppendFloat(dst, float64(f), 'e', -1, width)
	if tail := dst[len(dst)-3:]; tail[0] == '-' && tail[1] == '0' {
		return append(dst[:len(dst)-2], tail[2])
	}
	return dst
}
