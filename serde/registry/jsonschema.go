package registry

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/freshet-go/freshet/serde"
)

// Validation computes with exact numbers and keeps a path for each fault, so it needs limits.
const (
	maxValidatedDepth    = 100
	maxValidatedDigits   = 400
	maxValidatedExponent = 3 // digits
)

var errValidate = errors.New("the Validate option is for JSONSchema: Avro and Protobuf always check their values")

// JSONSchema reads and writes T as [serde.JSON] does, under the given schema, which is draft 7 unless it has
// $schema. A $ref never loads a file or URL. As in Java, records are not checked against their schema unless
// asked: see [Validate].
func JSONSchema[T any](c *Client, schemaText string, opts ...Option) (serde.Serde[T], error) {
	o := newOptions(opts)
	own := schema{sr.TypeJSON, schemaText, o.references}
	compiled, err := compileJSONSchema(own, o.validate)
	if err != nil {
		return nil, err
	}
	f := jsonFormat[T]{serde.JSON[T](), o.validate}
	return newWireSerde(c, o, format[T]{own: own, plain: own, record: compiled.Title, encoder: f.encoder, decoder: f.decoder}), nil
}

type jsonFormat[T any] struct {
	json     serde.Serde[T]
	validate bool
}

func (f jsonFormat[T]) encoder(s schema, _ bool) (encoder[T], error) {
	check, err := f.checker(s)
	return func(dst []byte, v T) ([]byte, error) {
		out, err := f.json.Append(nil, dst, v)
		if err != nil {
			return nil, err
		}
		return out, check(out[len(dst):])
	}, err
}

func (f jsonFormat[T]) decoder(writer schema) (decoder[T], error) {
	check, err := f.checker(writer)
	return func(payload []byte) (T, error) {
		v, err := f.json.Decode(nil, payload)
		if err != nil {
			return v, err
		}
		return v, check(payload)
	}, err
}

func (f jsonFormat[T]) checker(s schema) (func(text []byte) error, error) {
	if !f.validate {
		return func([]byte) error { return nil }, nil
	}
	compiled, err := compileJSONSchema(s, true)
	return func(text []byte) (err error) {
		defer recoverSlowPattern(&err)
		doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
		if err != nil {
			return err
		}
		if err = checkLimits(doc, 0); err != nil {
			return err
		}
		fault, failed := errors.AsType[*jsonschema.ValidationError](compiled.Validate(doc))
		if !failed {
			return nil
		}
		for len(fault.Causes) > 0 {
			fault = fault.Causes[0]
		}
		return fmt.Errorf("%.*s", maxMessageRunes, fault.Error())
	}, err
}

func checkLimits(doc any, depth int) error {
	if depth > maxValidatedDepth {
		return fmt.Errorf("nesting deeper than %d cannot be validated", maxValidatedDepth)
	}
	switch doc := doc.(type) {
	case json.Number:
		digits, exponent, _ := strings.Cut(strings.ToLower(string(doc)), "e")
		if len(digits) > maxValidatedDigits || len(strings.TrimLeft(exponent, "+-0")) > maxValidatedExponent {
			return fmt.Errorf("the number %.20s is too long or large to validate", string(doc))
		}
	case []any:
		for _, item := range doc {
			if err := checkLimits(item, depth+1); err != nil {
				return err
			}
		}
	case map[string]any:
		for _, item := range doc {
			if err := checkLimits(item, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

func compileJSONSchema(s schema, toValidate bool) (compiled *jsonschema.Schema, err error) {
	const root = "registry:///"
	texts := referenceLoader{root: s.text}
	_ = s.eachReference(func(ref Reference) error {
		texts[ref.Name] = ref.Schema
		return nil
	})
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft7)
	compiler.UseLoader(texts)
	if compiler.UseRegexpEngine(skipPattern); toValidate {
		compiler.UseRegexpEngine(compilePattern)
	}
	if compiled, err = compiler.Compile(root); err != nil {
		return nil, fmt.Errorf("invalid JSON Schema: %w", err)
	}
	return compiled, nil
}

// referenceLoader serves schemas by name. It never reads a file or the network.
type referenceLoader map[string]string

// Load gets an absolute URL, so a relative name matches its end. The longest name wins.
func (l referenceLoader) Load(location string) (any, error) {
	if plain, err := url.PathUnescape(location); err == nil && l[location] == "" {
		location = plain
	}
	best := ""
	for name := range l {
		if len(name) > len(best) && (location == name || strings.HasSuffix(location, "/"+strings.TrimLeft(name, "./"))) {
			best = name
		}
	}
	if best == "" {
		return nil, errors.New("it is not among the schema's references")
	}
	return jsonschema.UnmarshalJSON(strings.NewReader(l[best]))
}
