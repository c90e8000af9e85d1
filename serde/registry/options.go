package registry

// Option changes one serde.
type Option struct{ apply func(*options) }

type options struct {
	subject    Strategy
	references []Reference
	validate   bool
}

func newOptions(opts []Option) options {
	var o options
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&o)
		}
	}
	return o
}

// Strategy names the subject of a topic's keys or values. record is the full name of the Avro
// record or Protobuf message, or the title of the JSON Schema.
type Strategy func(topic, record string, isKey bool) string

// TopicName is the default [Strategy]: orders-key and orders-value.
func TopicName(topic, _ string, isKey bool) string {
	if isKey {
		return topic + "-key"
	}
	return topic + "-value"
}

// RecordName is a [Strategy]: shop.Order.
func RecordName(_, record string, _ bool) string { return record }

// TopicRecordName is a [Strategy]: orders-shop.Order.
func TopicRecordName(topic, record string, _ bool) string {
	if record == "" {
		return ""
	}
	return topic + "-" + record
}

// Subject overrides key.subject.name.strategy and value.subject.name.strategy.
func Subject(s Strategy) Option { return Option{func(o *options) { o.subject = s }} }

// Reference is a schema that another one uses. It is registered, or looked up, before its user.
type Reference struct {
	// Name is the Avro type's full name, or the JSON Schema's $ref.
	Name string
	// Subject is where the registry keeps it. The default is Name.
	Subject string
	// Schema is its text.
	Schema string
	// References are those that it uses in turn.
	References []Reference
}

// References gives the schemas that an [Avro] or [JSONSchema] serde's own schema uses. Those of
// a writer's schema are fetched from the registry.
func References(refs ...Reference) Option {
	return Option{func(o *options) { o.references = append(o.references, refs...) }}
}

// Validate makes a [JSONSchema] serde check each record against the schema it is written with.
func Validate() Option { return Option{func(o *options) { o.validate = true }} }
