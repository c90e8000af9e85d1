package fastjson

import (
	"encoding/base64"
	"encoding/json"
	"reflect"
	"strconv"
	"time"
	"unsafe"
)

const (
	// maxShared bounds the allocation that neighbouring strings share, and so the memory that
	// keeping one of them holds on to. A longer string has its own.
	maxShared = 256
	// maxKept bounds the buffers that a decoder keeps between calls.
	maxKept = 64 << 10
	// safeDigits is how many digits always fit an int64.
	safeDigits = 18
)

// decoder gathers the strings of a value, so that they cost one allocation between them.
type decoder struct {
	text    []byte
	pending []pendingString
	scratch []byte
}

// pendingString is a string to be set from text, where it follows the one before.
type pendingString struct {
	at  *string
	end int
}

// decode reads all of b into the zero value that at points to.
func (d *decoder) decode(p *plan, b []byte, at unsafe.Pointer) bool {
	end := space(b, d.value(p, b, space(b, 0), at, 0))
	d.flush()
	if cap(d.text)+cap(d.scratch) > maxKept {
		d.text, d.scratch = nil, nil
	}
	return end == len(b)
}

func (d *decoder) value(p *plan, b []byte, i int, at unsafe.Pointer, depth int) int {
	c := peek(b, i)
	if c == 'n' && p.kind != kindOther {
		return literal(b, i, "null")
	}
	switch p.kind {
	case kindString:
		return d.string(b, i, (*string)(at))
	case kindInt, kindUint:
		return p.integer(b, i, at)
	case kindBool:
		if *(*bool)(at) = c == 't'; c == 't' {
			return literal(b, i, "true")
		}
		return literal(b, i, "false")
	case kindFloat:
		return p.float(b, i, at)
	case kindTime, kindBytes, kindOther:
		return d.delegate(p, b, i, at, depth)
	default:
	}
	switch {
	case depth > maxDepth:
		return giveUp
	case p.kind == kindStruct:
		return d.object(p, b, i, at, depth+1)
	case p.kind == kindSlice:
		return d.array(p, b, i, at, depth+1)
	}
	target := reflect.New(p.elem.typ).UnsafePointer()
	*(*unsafe.Pointer)(at) = target
	return d.value(p.elem, b, i, target, depth+1)
}

// delegate finds the end of a value, and has another package read it.
func (d *decoder) delegate(p *plan, b []byte, i int, at unsafe.Pointer, depth int) int {
	end := d.skip(b, i, depth)
	if end == giveUp {
		return giveUp
	}
	var err error
	switch text := b[i:end:end]; {
	case p.kind == kindTime:
		err = (*time.Time)(at).UnmarshalJSON(text)
	case p.kind == kindBytes && text[0] == '"':
		d.scratch, _ = unquote(d.scratch[:0], text, 0)
		*(*[]byte)(at), err = base64.StdEncoding.AppendDecode([]byte{}, d.scratch)
	default:
		own := reflect.New(p.typ) // an UnmarshalJSON may keep its address, and at is pooled
		err = json.Unmarshal(text, own.Interface())
		p.valueAt(at).Set(own.Elem())
	}
	if err != nil {
		return giveUp
	}
	return end
}

func (d *decoder) object(p *plan, b []byte, i int, at unsafe.Pointer, depth int) int {
	// Most text starts as encode would write it: with the fields in order, and no spaces.
	var seen uint64
	n := 0
	for ; n < len(p.fields) && p.fields[n].lead.isAt(b, i); n++ {
		f := &p.fields[n]
		seen |= f.once
		i += len(f.key)
		switch c, target := peek(b, i), unsafe.Add(at, f.offset); {
		case c == '"' && f.kind == kindString:
			i = d.string(b, i, (*string)(target))
		case c-'1' < 9 && f.kind == kindInt && f.size == 8:
			if v, end := decimal(b, i); end-i <= safeDigits {
				*(*uint64)(target), i = v, end
				break
			}
			fallthrough
		default:
			i = d.value(f.plan, b, space(b, i), target, depth)
		}
	}
	var more bool
	if n == 0 {
		i, more = first(b, i, '{')
	} else {
		i, more = next(b, i, '}')
	}
	for ; more; i, more = next(b, i, '}') {
		// Keys mostly come in the order of the fields.
		end := giveUp
		if n < len(p.fields) {
			end = literal(b, i, p.fields[n].key[1:])
		}
		if end == giveUp {
			var found int
			if found, end = d.key(p, b, i); found < 0 {
				i = d.skip(b, end, depth)
				continue
			}
			n = found
		}
		f := &p.fields[n]
		if seen&f.once != 0 {
			return giveUp
		}
		seen |= f.once
		i = d.value(f.plan, b, space(b, end), unsafe.Add(at, f.offset), depth)
		n++
	}
	return i
}

// key reads a key and its colon, and finds its field, or -1. It gives up on all but plain ASCII.
func (d *decoder) key(p *plan, b []byte, i int) (found, end int) {
	if peek(b, i) != '"' {
		return -1, giveUp
	}
	if end = plainEnd(b, i+1); peek(b, end) != '"' {
		return -1, giveUp
	}
	name := b[i+1 : end]
	if end = colon(b, end+1); end == giveUp {
		return -1, giveUp
	}
	if found, ok := p.exact[string(name)]; ok {
		return found, end
	}
	d.scratch = append(d.scratch[:0], name...)
	for j, c := range d.scratch {
		if c-'A' < 26 {
			d.scratch[j] |= 0x20
		}
	}
	if found, ok := p.folded[string(d.scratch)]; ok {
		return found, end
	}
	return -1, end
}

func (d *decoder) array(p *plan, b []byte, i int, at unsafe.Pointer, depth int) int {
	s := (*sliceHeader)(at)
	i, more := first(b, i, '[')
	if !more {
		p.valueAt(at).Set(reflect.MakeSlice(p.typ, 0, 0))
	}
	for ; more; i, more = next(b, i, ']') {
		if s.len == s.cap {
			if s.len > 0 {
				d.flush() // the items are about to move
			}
			p.valueAt(at).Grow(max(s.len/2, 4))
		}
		s.len++
		i = d.value(p.elem, b, i, unsafe.Add(s.data, uintptr(s.len-1)*p.elem.size), depth)
	}
	return i
}

func (d *decoder) string(b []byte, i int, at *string) int {
	if peek(b, i) != '"' {
		return giveUp
	}
	start, end := len(d.text), plainEnd(b, i+1)
	if d.text = append(d.text, b[i+1:end]...); peek(b, end) == '"' {
		i = end + 1
	} else {
		d.text, i = unquoteRest(d.text, b, end)
	}
	if len(d.text) > maxShared || len(d.pending) == maxShared {
		latest := d.text[start:]
		d.text = d.text[:start]
		d.flush()
		d.text = append(d.text, latest...)
	}
	d.pending = append(d.pending, pendingString{at, len(d.text)})
	return i
}

// flush sets the pending strings.
func (d *decoder) flush() {
	all, start := string(d.text), 0
	for i, s := range d.pending {
		if s.end == start {
			*s.at = ""
		} else {
			*s.at = all[start:s.end]
		}
		start, d.pending[i].at = s.end, nil
	}
	d.text, d.pending = d.text[:0], d.pending[:0]
}

// integer leaves a fraction or exponent unread, which makes its caller give up.
func (p *plan) integer(b []byte, i int, at unsafe.Pointer) int {
	limit := ^uint64(0) >> (64 - 8*p.size)
	negative := false
	if p.kind == kindInt {
		limit >>= 1
		if negative = peek(b, i) == '-'; negative {
			i++
			limit++
		}
	}
	start := i
	n, i := decimal(b, i)
	if count := i - start; count > 19 { // n may have wrapped
		var err error
		if n, err = strconv.ParseUint(unsafe.String(&b[start], count), 10, 64); err != nil {
			return giveUp
		}
	}
	if i == start || n > limit || b[start] == '0' && i > start+1 {
		return giveUp
	}
	if negative {
		n = -n
	}
	switch p.size {
	case 8:
		*(*uint64)(at) = n
	case 4:
		*(*uint32)(at) = uint32(n)
	case 2:
		*(*uint16)(at) = uint16(n)
	default:
		*(*uint8)(at) = uint8(n)
	}
	return i
}

func (p *plan) float(b []byte, i int, at unsafe.Pointer) int {
	end := number(b, i)
	if end == giveUp {
		return giveUp
	}
	f, err := strconv.ParseFloat(unsafe.String(&b[i], end-i), int(8*p.size))
	switch {
	case err != nil:
		return giveUp
	case p.size == 4:
		*(*float32)(at) = float32(f)
	default:
		*(*float64)(at) = f
	}
	return end
}
