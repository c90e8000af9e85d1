package debezium

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/freshet-go/freshet/serde"
)

// JSON describes a topic that Connect's JsonConverter writes, with its schema wrapper or without.
// R's fields match columns as in encoding/json. K is a struct with every column of the key, or for a
// key of one column, that column's type.
//
// Its serdes can also write, as for a test. They leave the wrapper out, and the name of a single column.
func JSON[K, R any](name string) serde.Topic[K, Change[R]] {
	keys := jsonKey[K]{serde.JSON[K](), reflect.TypeFor[K]().Kind() == reflect.Struct}
	return serde.NewTopic[K, Change[R]](name, keys, jsonChange[R]{serde.JSON[Change[R]](), serde.JSON[eitherForm[R]]()})
}

// eitherForm is a Change, or a wrapper whose payload is one.
type eitherForm[R any] struct {
	Op      Op         `json:"op"`
	Before  *R         `json:"before"`
	After   *R         `json:"after"`
	Source  Source     `json:"source"`
	Payload *Change[R] `json:"payload"`
}

type jsonChange[R any] struct {
	serde.Serde[Change[R]]
	either serde.Serde[eitherForm[R]]
}

// Unwrap is for the upgrade check.
func (s jsonChange[R]) Unwrap() any { return s.Serde }

func (s jsonChange[R]) Decode(c *serde.Context, data []byte) (Change[R], error) {
	e, err := s.either.Decode(c, data)
	if err != nil {
		return Change[R]{}, explainJSON(data, err)
	} else if e.Payload != nil {
		return *e.Payload, nil
	} else if e.Op == "" && string(unwrap(data)) == "null" {
		err = serde.ErrNull
	}
	return Change[R]{e.Op, e.Before, e.After, e.Source}, err
}

func explainJSON(data []byte, err error) error {
	if len(data) > 0 && data[0] == 0 {
		return fmt.Errorf("the bytes look like Schema Registry's, so read them with package streams/debezium/avro: %w", err)
	}
	return err
}

// unwrap returns the payload of Connect's wrapper, or else data.
func unwrap(data []byte) []byte {
	var fields map[string]json.RawMessage
	if !bytes.Contains(data, []byte(`"payload"`)) || json.Unmarshal(data, &fields) != nil || len(fields) != 2 || fields["payload"] == nil {
		return data
	}
	if schema := fields["schema"]; string(schema) == "null" || bytes.HasPrefix(schema, []byte("{")) {
		return fields["payload"]
	}
	return data
}

type jsonKey[K any] struct {
	serde.Serde[K]
	isStruct bool
}

func (s jsonKey[K]) Decode(c *serde.Context, data []byte) (key K, err error) {
	if data = bytes.TrimSpace(unwrap(data)); !s.isStruct {
		if data, err = onlyColumn(data); err != nil {
			return key, err
		}
	}
	if key, err = s.Serde.Decode(c, data); err != nil || !s.isStruct {
		return key, explainJSON(data, err)
	}
	// A column that K lacks would make one key of many. Mostly the same bytes show that there is none.
	if again, err := s.Append(c, nil, key); err == nil && bytes.Equal(again, data) {
		return key, nil
	}
	return key, checkColumns(data, new(K))
}

// onlyColumn returns the value of an object's one field. Any other JSON is taken for that value.
func onlyColumn(data []byte) ([]byte, error) {
	if !bytes.HasPrefix(data, []byte("{")) {
		return data, nil
	}
	if rest, ok := bytes.CutPrefix(data, []byte(`{"`)); ok {
		name, value, _ := bytes.Cut(rest, []byte(`":`))
		if value, ok = bytes.CutSuffix(value, []byte("}")); ok && !bytes.ContainsAny(name, `"\`) && json.Valid(value) {
			return value, nil
		}
	}
	var columns map[string]json.RawMessage
	if err := json.Unmarshal(data, &columns); err != nil {
		return nil, fmt.Errorf("the key is not JSON: %w", err)
	}
	names := slices.Sorted(maps.Keys(columns))
	if len(names) != 1 {
		return nil, fmt.Errorf("the key has the columns %q, so its type must be a struct with a field for each", names)
	}
	return columns[names[0]], nil
}

func checkColumns(data []byte, key any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(key); err != nil {
		return fmt.Errorf("%s needs a field for each column of the key: %w", reflect.TypeOf(key).Elem(), err)
	}
	return nil
}
