package codec

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"

	"github.com/freshet-go/freshet/serde"
)

// ErrNeedsHeaders says that a value would change if it were stored. No error policy skips it, since
// the serde is at fault and not the record.
var ErrNeedsHeaders = errors.New("the serde keeps part of it in headers, which are not stored with it")

func needsHeaders() error {
	return fmt.Errorf("%w: give what is stored a serde whose bytes hold all of it, with KeySerde or ValueSerde", ErrNeedsHeaders)
}

// CheckHeaders returns ErrNeedsHeaders if data reads otherwise with only the kept headers than with
// those of sc. Its only other error is an outage.
func (c *RefCodec) CheckHeaders(sc serde.Context, data []byte, kept []serde.Header) error {
	whole := c.New()
	if err := c.Decode(&sc, bytes.Clone(data), whole); errors.Is(err, serde.ErrOutage) {
		return err
	} else if err != nil {
		return nil //nolint:nilerr // The headers are not to blame.
	}
	sc.Headers = kept
	return c.CheckValue(sc, data, whole)
}

// CheckValue returns ErrNeedsHeaders, or an outage, unless data reads as v.
func (c *RefCodec) CheckValue(sc serde.Context, data []byte, v Ref) error {
	first, second := c.New(), c.New()
	err := c.Decode(&sc, bytes.Clone(data), first)
	if err == nil && reflect.DeepEqual(first, v) {
		return nil
	}
	if err == nil {
		// A value that is not equal to itself, such as a NaN, proves nothing.
		if err = c.Decode(&sc, bytes.Clone(data), second); err == nil && !reflect.DeepEqual(first, second) {
			return nil
		}
	}
	if errors.Is(err, serde.ErrOutage) {
		return err
	}
	return needsHeaders()
}

// AppendAlone is Append for bytes that are kept without headers. The serde sees none, and may add
// only such as it can do without.
func (c *RefCodec) AppendAlone(sc *serde.Context, dst []byte, v Ref) ([]byte, error) {
	sc.Headers = nil
	out, err := c.Append(sc, dst, v)
	if err == nil && len(sc.Headers) > 0 {
		err = c.CheckHeaders(*sc, out[len(dst):], nil)
	}
	sc.Headers = nil
	return out, err
}
