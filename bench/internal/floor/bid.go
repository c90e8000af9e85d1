package floor

import (
	"bytes"
	"strconv"
)

// bid is an app.Bid, read by a parser that trusts the text to be exactly as the benchmark writes it.
type bid struct {
	numbers      [len(numberKeys)]int64
	channel, url []byte
}

var numberKeys = [...]string{`{"id":`, `,"auction":`, `,"bidder":`, `,"price":`, `,"time":`}

const (
	price              = 3 // its place among the numbers
	channelKey, urlKey = `,"channel":"`, `","url":"`
)

// parse leaves b sharing memory with text.
func (b *bid) parse(text []byte) {
	for i, key := range numberKeys {
		n, end := int64(0), len(key)
		for ; text[end] != ','; end++ {
			n = 10*n + int64(text[end]-'0')
		}
		b.numbers[i], text = n, text[end:]
	}
	text = text[len(channelKey):]
	b.channel = text[:bytes.IndexByte(text, '"')]
	text = text[len(b.channel)+len(urlKey):]
	b.url = text[:bytes.IndexByte(text, '"')]
}

func (b *bid) appendTo(text []byte) []byte {
	for i, key := range numberKeys {
		text = strconv.AppendInt(append(text, key...), b.numbers[i], 10)
	}
	text = append(append(text, channelKey...), b.channel...)
	text = append(append(text, urlKey...), b.url...)
	return append(text, `"}`...)
}
