package schema

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
)

// A Schema Registry serde writes a zero byte and a schema's id before its payload. A [Codec] shows
// that as {"schema_id":7,"data":...}.
const idBytes = 5

// Avro is a schema from a registry.
type Avro struct {
	// Canonical is its Parsing Canonical Form.
	Canonical []byte
	// ToJSON and FromJSON convert a payload.
	ToJSON, FromJSON func([]byte) ([]byte, error)
}

// UseAvro lets the codec of an Avro serde read its bytes. find is asked once for each id.
func (c *Codec) UseAvro(find func(id uint32) (Avro, error)) {
	type answer struct {
		codec *Codec
		err   error
	}
	answers := map[uint32]answer{}
	c.payloads = func(id uint32) (*Codec, error) {
		if a, asked := answers[id]; asked {
			return a.codec, a.err
		}
		s, err := find(id)
		p := &primitive{encode: s.FromJSON, unordered: strings.Contains(string(s.Canonical), `"type":"map"`)}
		p.decode = func(data []byte) (any, error) {
			text, err := s.ToJSON(data)
			return json.RawMessage(text), err
		}
		if c.fingerprint != fmt.Sprintf("%08x", crc32.ChecksumIEEE(s.Canonical)) {
			p.doubt = fmt.Sprintf("schema %d is not known to be the app's own", id)
		}
		answers[id] = answer{&Codec{use: c.use, primitive: p}, err}
		return answers[id].codec, err
	}
}

func (c *Codec) payloadOf(data []byte) (_ *Codec, id uint32, err error) {
	if len(data) < idBytes || data[0] != 0 {
		return nil, 0, errors.New("it does not start with a zero byte and a schema's id")
	}
	id = binary.BigEndian.Uint32(data[1:])
	payload, err := c.payloads(id)
	return payload, id, err
}

func (c *Codec) frame(data []byte, show func(*Codec, []byte) []byte) []byte {
	if payload, id, err := c.payloadOf(data); err == nil {
		if text := show(payload, data[idBytes:]); text != nil {
			return fmt.Appendf(nil, `{"schema_id":%d,"data":%s}`, id, text)
		}
	}
	return nil
}

func (c *Codec) unframe(text []byte) ([]byte, error) {
	var framed struct {
		ID   *uint32         `json:"schema_id"`
		Data json.RawMessage `json:"data"`
	}
	if json.Unmarshal(text, &framed) != nil || framed.ID == nil || framed.Data == nil {
		return nil, errors.New(`it must have the form {"schema_id":7,"data":...}`)
	}
	payload, err := c.payloads(*framed.ID)
	if err != nil {
		return nil, err
	}
	data, err := payload.Bytes(framed.Data)
	return append(binary.BigEndian.AppendUint32([]byte{0}, *framed.ID), data...), err
}
