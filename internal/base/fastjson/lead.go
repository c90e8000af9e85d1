package fastjson

import "encoding/binary"

// lead is the text before a field's value in an object without spaces, such as {"id": or ,"name":.
// Most are short, and are compared as two words.
type lead struct {
	text        string
	words, mask [2]uint64
}

func newLead(text string) lead {
	l := lead{text: text}
	for i := range min(len(text), 16) {
		l.words[i/8] |= uint64(text[i]) << (i % 8 * 8)
		l.mask[i/8] |= 0xff << (i % 8 * 8)
	}
	return l
}

func (l *lead) isAt(b []byte, i int) bool {
	if i < 0 || i+16 > len(b) || len(l.text) > 16 {
		return i >= 0 && literal(b, i, l.text) != giveUp
	}
	found := (*[16]byte)(b[i:])
	return (binary.LittleEndian.Uint64(found[:])&l.mask[0]^l.words[0])|(binary.LittleEndian.Uint64(found[8:])&l.mask[1]^l.words[1]) == 0
}
