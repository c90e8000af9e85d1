// Package security turns the ssl.* and sasl.* settings into TLS configurations,
// credentials and tokens. It knows no Kafka client, so it serves the Schema
// Registry too. No error from it holds a secret.
package security

// Settings gives a setting's value, or "". A config.View is one.
type Settings interface {
	String(key string) string
}

type mapSettings map[string]string

func (m mapSettings) String(key string) string { return m[key] }
