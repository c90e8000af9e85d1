package registry_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/jhump/protoreflect/v2/protoprint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/serde/registry"
	"github.com/freshet-go/freshet/serde/registry/internal/shoppb"
)

func TestIdsAndReferencesResolveInTheSubjectsContext(t *testing.T) {
	type price struct {
		Net int64 `avro:"net"`
		Tax int64 `avro:"tax"`
	}
	type sale struct {
		Price price `avro:"price"`
	}
	const saleSchema = `{"type":"record","name":"Sale","fields":[{"name":"price","type":"Price"}]}`
	priceOf := func(first, second string) string {
		return fmt.Sprintf(`{"type":"record","name":"Price","fields":[{"name":%q,"type":"long"},{"name":%q,"type":"long"}]}`, first, second)
	}
	r, c := start(t)
	sales := func(priceSchema string, opts ...registry.Option) serde.Serde[sale] {
		return must(registry.Avro[sale](c, saleSchema, append(opts, registry.References(registry.Reference{Name: "Price", Schema: priceSchema}))...))
	}
	inEU := registry.Subject(func(topic, _ string, _ bool) string {
		if name, ok := strings.CutPrefix(topic, "eu."); ok {
			return ":.eu:" + name + "-value"
		}
		return topic + "-value"
	})
	v := sale{price{100, 19}}
	home := must(sales(priceOf("tax", "net")).Append(&serde.Context{Topic: "home"}, nil, v))
	s := sales(priceOf("net", "tax"), inEU)
	abroad := must(s.Append(&serde.Context{Topic: "eu.orders"}, nil, v))
	require.Equal(t, home[:5], abroad[:5], "each context numbers its own schemas")
	require.NotEqual(t, home, abroad)
	assert.True(t, r.SubjectExists(":.eu:Price"))

	for topic, data := range map[string][]byte{"home": home, "eu.orders": abroad, "eu.copy": abroad} {
		assert.Equal(t, v, must(s.Decode(&serde.Context{Topic: topic}, data)), topic)
	}
	assert.Equal(t, v, must(s.Decode(&serde.Context{Topic: "orders"}, abroad)), "a subject that only another context has")
}

func TestRulesAreRefused(t *testing.T) {
	const encrypt = `{"name":"hide","kind":"TRANSFORM","type":"ENCRYPT","tags":["PII"],"mode":"WRITEREAD"}`
	with := func(old, replacement string) string { return strings.Replace(encrypt, old, replacement, 1) }
	for _, tc := range []struct {
		rules         string
		writes, reads bool
	}{
		{`"domainRules":[` + encrypt + `]`, false, false},
		{`"encodingRules":[` + encrypt + `]`, false, false},
		{`"domainRules":[` + with("WRITEREAD", "WRITE") + `]`, false, true},
		{`"domainRules":[` + with("WRITEREAD", "READ") + `]`, true, false},
		{`"domainRules":[` + with("WRITEREAD", "NEWER") + `]`, false, false},
		{`"domainRules":[` + with("{", `{"disabled":true,`) + `]`, true, true},
		{`"enableAt":"GATEWAY","domainRules":[` + encrypt + `]`, true, true},
	} {
		// The rules are the subject's already, or the registry adds them to what is registered.
		for _, path := range []string{"/subjects/t-value/versions/latest", "/schemas/ids/1"} {
			r, c := start(t)
			r.Intercept(func(w http.ResponseWriter, req *http.Request) bool {
				if req.URL.Path == path {
					fmt.Fprintf(w, `{"id":1,"version":1,"schema":%q,"ruleSet":{%s}}`, userSchema, tc.rules)
				}
				return req.URL.Path == path
			})
			check := func(err error, allowed bool) {
				if allowed {
					require.NoError(t, err, tc.rules)
				} else {
					requireOutage(t, err, `the rule "hide" of type "ENCRYPT"`)
				}
			}
			check(writeError(users(c), user{"ada"}), tc.writes)
			if strings.HasSuffix(path, "latest") {
				assert.Equal(t, tc.writes, r.SubjectExists("t-value"), "no version without the rule is added")
				check(writeError(users(connect(t, r.URL(), useLatest)), user{"ada"}), tc.writes)
			} else {
				check(readError(users(c), "\x00\x00\x00\x00\x01"+ada), tc.reads)
			}
		}
	}
}

func TestAMigrationToTheLatestVersionIsRefused(t *testing.T) {
	r, c := start(t)
	version := func(n int, rules *sr.SchemaRuleSet) string {
		return register(t, r, "t-value", sr.Schema{Schema: strings.Replace(userSchema, "{", fmt.Sprintf(`{"doc":"%d",`, n), 1), SchemaRuleSet: rules}) + ada
	}
	first := version(1, nil)
	second := version(2, &sr.SchemaRuleSet{MigrationRules: []sr.SchemaRule{{Name: "rename", Type: "JSONATA", Mode: sr.SchemaRuleModeUpgrade}}})
	version(3, nil)
	latest := users(connect(t, r.URL(), useLatest))
	requireOutage(t, readError(latest, first), `the rule "rename"`)
	read(t, latest, second)
	read(t, users(c), first)
}

func TestNormalizingIsAskedForEachSchema(t *testing.T) {
	r, _ := start(t)
	var mu sync.Mutex
	var registered []string
	r.Intercept(func(_ http.ResponseWriter, req *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		if strings.HasSuffix(req.URL.Path, "/versions") {
			registered = append(registered, req.URL.RequestURI())
		}
		return false
	})
	write(t, must(registry.Protobuf[*shoppb.Order](connect(t, r.URL(), config.Map{config.NormalizeSchemas: true}))), &shoppb.Order{})
	assert.Equal(t, []string{"/subjects/money.proto/versions?normalize=true", "/subjects/t-value/versions?normalize=true"}, registered)
}

func TestKeysKeepTheIdThatTheFirstReleaseRegistered(t *testing.T) {
	r, c := start(t)
	printer := &protoprint.Printer{Compact: true}
	header(t, r, "money.proto", sr.TypeProtobuf, must(printer.PrintProtoToString(shoppb.File_money_proto)))
	released := sr.Schema{
		Type: sr.TypeProtobuf, Schema: must(printer.PrintProtoToString(shoppb.File_order_proto)),
		References: []sr.SchemaReference{{Name: "money.proto", Subject: "money.proto", Version: 1}},
	}
	key := func(c *registry.Client, topic string) string {
		s := must(registry.Protobuf[*shoppb.Order_Line](c))
		return string(must(s.Append(&serde.Context{Topic: topic, IsKey: true}, nil, &shoppb.Order_Line{})))
	}
	fresh := key(c, "shared")
	key(c, "app-taken-over-changelog")
	var old string
	for _, topic := range []string{"app-rows-changelog", "app-taken-over-changelog", "out", "shared"} {
		old = register(t, r, topic+"-key", released) + "\x04\x00\x00"
	}
	require.NotEqual(t, old[:5], fresh[:5])
	for _, settings := range []config.Map{nil, {config.NormalizeSchemas: true}, {config.AutoRegisterSchemas: false}} {
		c := connect(t, r.URL(), settings)
		for topic, want := range map[string]string{"app-rows-changelog": old, "app-taken-over-changelog": old, "out": old, "shared": fresh} {
			assert.Equal(t, want, key(c, topic), topic)
		}
	}

	for app, want := range map[string]string{"app": old, "newer": fresh} {
		cfg := must(config.New(config.Map{config.ApplicationID: app, config.BootstrapServers: "127.0.0.1:9092", config.SchemaRegistryURL: r.URL()}))
		c := must(registry.New(cfg))
		assert.Equal(t, want, key(c, app+"-never-written-repartition"), "an app's keys are alike in all its topics")
		assert.Equal(t, fresh, key(c, app+"-output"))
	}

	// It did not normalise, whatever the setting.
	old = header(t, r, "t-value", sr.TypeAvro, userSchema)
	r.Intercept(func(w http.ResponseWriter, req *http.Request) bool {
		switch {
		case !req.URL.Query().Has("normalize"):
			return false
		case strings.HasSuffix(req.URL.Path, "/versions"):
			fmt.Fprint(w, `{"id":99}`)
		default:
			http.Error(w, `{"error_code":40403}`, http.StatusNotFound)
		}
		return true
	})
	assert.Equal(t, old+ada, write(t, users(connect(t, r.URL(), config.Map{config.NormalizeSchemas: true})), user{"ada"}))
}
