package registry

import (
	"encoding/binary"
	"fmt"
	"strconv"

	"github.com/google/uuid"
)

// schemaID names a schema. It is written as a zero byte and a number, 4 bytes big-endian, or as a one
// and a GUID. That starts the record's bytes, or is in a header. This package writes the first way.
type schemaID struct {
	guid   uuid.UUID
	number uint32
	isGUID bool
}

func (id schemaID) String() string {
	if id.isGUID {
		return id.guid.String()
	}
	return strconv.FormatUint(uint64(id.number), 10)
}

func cutID(data []byte) (id schemaID, rest []byte, err error) {
	switch {
	case len(data) >= 5 && data[0] == 0:
		return schemaID{number: binary.BigEndian.Uint32(data[1:])}, data[5:], nil
	case len(data) >= 17 && data[0] == 1:
		return schemaID{guid: uuid.UUID(data[1:17]), isGUID: true}, data[17:], nil
	case len(data) >= 5 && data[0] > 1:
		return id, nil, fmt.Errorf("the magic byte is %#02x, but Schema Registry's is 0 or 1: check that the writer uses it", data[0])
	}
	return id, nil, fmt.Errorf("%d bytes are too few for Schema Registry's format: check that the writer uses it", len(data))
}
