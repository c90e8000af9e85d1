package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"

	"github.com/twmb/avro"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/bridge/schemas"
	"github.com/freshet-go/freshet/internal/dataflow/schema"
	"github.com/freshet-go/freshet/serde/registry"
)

// useRegistry lets the codecs of Avro serdes read their bytes, if the settings name a Schema Registry.
func useRegistry(ctx context.Context, cfg *config.Config, log *slog.Logger, codecs ...*schema.Codec) error {
	for _, c := range codecs {
		if c.Encoding != "Avro" {
			continue
		} else if cfg == nil || len(cfg.Registry().List(config.SchemaRegistryURL)) == 0 {
			log.Warn("Avro is shown in base64, since the settings have no schema.registry.url")
			return nil
		}
		client, err := registry.New(cfg)
		if err != nil {
			return err
		}
		c.UseAvro(func(id uint32) (schema.Avro, error) {
			s, err := schemas.Of(client)(ctx, id)
			if err != nil {
				log.Warn("the records of a schema cannot be decoded", "id", id, "error", err)
				return schema.Avro{}, err
			}
			return avroAsJSON(s), nil
		})
	}
	return nil
}

func avroAsJSON(s *avro.Schema) schema.Avro {
	// Confluent's format has a value that is only bytes without its length.
	if s.Root().Type == "bytes" {
		return schema.Avro{
			Canonical: s.Canonical(), ToJSON: func(data []byte) ([]byte, error) { return json.Marshal(data) },
			FromJSON: func(text []byte) (data []byte, err error) {
				err = json.Unmarshal(text, &data)
				return data, err
			},
		}
	}
	return schema.Avro{
		Canonical: s.Canonical(),
		ToJSON: func(data []byte) ([]byte, error) {
			var v any
			if rest, err := s.Decode(data, &v); err != nil {
				return nil, err
			} else if len(rest) > 0 {
				return nil, fmt.Errorf("%d bytes follow the value", len(rest))
			}
			return s.EncodeJSON(v)
		},
		FromJSON: func(text []byte) ([]byte, error) {
			var v any
			if err := s.DecodeJSON(text, &v); err != nil {
				return nil, err
			}
			return s.Encode(v)
		},
	}
}
