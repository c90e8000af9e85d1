package security

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/freshet-go/freshet/internal/kafka/security/jaas"
)

// The mechanisms that are built in.
const (
	Plain       = "PLAIN"
	Scram256    = "SCRAM-SHA-256"
	Scram512    = "SCRAM-SHA-512"
	OAuthBearer = "OAUTHBEARER"
)

// ErrNeedsMechanism ends the error for settings that are well formed but do not
// suffice to log in. They are fine if the program supplies the mechanism.
var ErrNeedsMechanism = errors.New("pass a franz-go sasl.Mechanism with the SASL option")

// A Login is what the sasl.* settings say, whichever spelling they use. Never print one.
type Login struct {
	Mechanism      string
	User, Password string // for OAUTHBEARER, the client's id and secret
	Delegated      bool   // User and Password are a delegation token
	Extensions     map[string]string
	Ignored        []string // JAAS options that have no effect

	oauth oauthSettings
}

// ParseLogin reads the sasl.* settings. It opens no file or connection.
func ParseLogin(s Settings) (*Login, error) {
	var module jaas.Module
	if text := s.String("sasl.jaas.config"); text != "" {
		var err error
		if module, err = jaas.Parse(text); err != nil {
			return nil, fmt.Errorf("sasl.jaas.config is malformed %w", err)
		}
	}
	l := &Login{Mechanism: s.String("sasl.mechanism")}
	if err := checkBuiltIn(s, l.Mechanism, module.Class); err != nil {
		return nil, err
	}
	o := &options{settings: s, unread: module.Options}
	var err error
	if l.Mechanism == OAuthBearer {
		err = l.readOAuth(o)
	} else {
		err = l.readPassword(o)
	}
	if err = cmp.Or(o.conflict, err); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(o.unread)) {
		if !optionName.MatchString(name) {
			name = "with an odd name" // perhaps the rest of a password that lacks quotes
		}
		l.Ignored = append(l.Ignored, name)
	}
	return l, nil
}

var optionName = regexp.MustCompile(`^[a-z][a-zA-Z._]{2,60}$`)

var (
	moduleMechanisms = map[string][]string{
		"org.apache.kafka.common.security.plain.PlainLoginModule":             {Plain, Scram256, Scram512},
		"org.apache.kafka.common.security.scram.ScramLoginModule":             {Scram256, Scram512, Plain},
		"org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule": {OAuthBearer},
	}
	loginHandlers = []string{
		"",
		"org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler",
		"org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerLoginCallbackHandler",
		"io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler",
	}
)

func checkBuiltIn(s Settings, mechanism, module string) error {
	const builtIn = Plain + ", " + Scram256 + ", " + Scram512 + " or " + OAuthBearer
	login, client := s.String("sasl.login.callback.handler.class"), s.String("sasl.client.callback.handler.class")
	// Shaded clients put their own package before Kafka's.
	_, unshaded, _ := strings.Cut(module, "org.apache.kafka.")
	suited, known := moduleMechanisms["org.apache.kafka."+unshaded]
	switch {
	case mechanism == "AWS_MSK_IAM" || strings.Contains(login+client+module, "software.amazon.msk."):
		return fmt.Errorf("sasl.mechanism=%s with Amazon MSK IAM is not built in: %w, such as ManagedStreamingIAM from github.com/twmb/franz-go/pkg/sasl/aws",
			mechanism, ErrNeedsMechanism)
	case mechanism == "GSSAPI":
		return fmt.Errorf("sasl.mechanism is GSSAPI (Kerberos), the default, which is not built in: set it to %s, or %w", builtIn, ErrNeedsMechanism)
	case !slices.Contains([]string{Plain, Scram256, Scram512, OAuthBearer}, mechanism):
		return fmt.Errorf("sasl.mechanism=%s is not built in: set it to %s, or %w", mechanism, builtIn, ErrNeedsMechanism)
	case !slices.Contains(loginHandlers, login):
		return fmt.Errorf("sasl.login.callback.handler.class=%s is a Java class that cannot run here: %w", login, ErrNeedsMechanism)
	case client != "":
		return fmt.Errorf("sasl.client.callback.handler.class=%s is a Java class that cannot run here: %w", client, ErrNeedsMechanism)
	case module != "" && !known:
		return fmt.Errorf("the login module in sasl.jaas.config is not Kafka's PlainLoginModule, ScramLoginModule or OAuthBearerLoginModule, "+
			"by its full name: correct it, or %w", ErrNeedsMechanism)
	case module != "" && !slices.Contains(suited, mechanism):
		return fmt.Errorf("sasl.mechanism=%s does not suit the login module in sasl.jaas.config, which is for %s", mechanism, suited[0])
	}
	return nil
}

// options reads values that may come as a setting or as JAAS options.
type options struct {
	settings Settings
	unread   map[string]string
	conflict error
}

func (o *options) take(key string, names ...string) string {
	value := o.settings.String(key)
	for _, name := range names {
		option := o.unread[name]
		delete(o.unread, name)
		if option != "" && value != "" && option != value {
			o.conflict = fmt.Errorf("%s and the option %s in sasl.jaas.config differ: remove one", cmp.Or(key, names[0]), name)
		}
		value = cmp.Or(value, option)
	}
	return value
}

func (l *Login) readPassword(o *options) error {
	l.User, l.Password = o.take("sasl.username", "username"), o.take("sasl.password", "password")
	if l.Mechanism != Plain {
		l.Delegated = strings.EqualFold(o.take("", "tokenauth"), "true")
	}
	if l.User == "" || l.Password == "" {
		return fmt.Errorf("sasl.mechanism=%s needs a user and a password: set the options username and password in sasl.jaas.config, "+
			"or sasl.username and sasl.password, or %w", l.Mechanism, ErrNeedsMechanism)
	}
	return nil
}

// RFC 7628 restricts extensions, which keeps them from breaking the message's framing.
var (
	extensionName  = regexp.MustCompile(`^[A-Za-z]+$`)
	extensionValue = regexp.MustCompile(`^[\x21-\x7e \t\r\n]+$`)
)

func (l *Login) readOAuth(o *options) error {
	l.User = o.take("sasl.oauthbearer.client.credentials.client.id", "clientId", "oauth.client.id")
	l.Password = o.take("sasl.oauthbearer.client.credentials.client.secret", "clientSecret", "oauth.client.secret")
	l.oauth = oauthSettings{
		endpoint: o.take("sasl.oauthbearer.token.endpoint.url", "oauth.token.endpoint.uri"),
		scope:    o.take("sasl.oauthbearer.scope", "scope", "oauth.scope"),
		audience: o.take("", "oauth.audience"),
		token:    o.take("", "oauth.access.token"),
		file:     o.take("", "oauth.access.token.location"),
		timeout:  o.settings.String("sasl.login.read.timeout.ms") + "ms",
		tls:      mapSettings{"ssl.endpoint.identification.algorithm": "https"},
	}
	l.Extensions = map[string]string{}
	for pair := range strings.SplitSeq(o.settings.String("sasl.oauthbearer.extensions"), ",") {
		if name, value, _ := strings.Cut(strings.TrimSpace(pair), "="); name != "" {
			l.Extensions[name] = value
		}
	}
	for name, value := range o.unread {
		if rest, ok := cutAnyPrefix(name, "extension_", "oauth.sasl.extension."); ok {
			l.Extensions[rest] = o.take("", name)
		} else if rest, ok := cutAnyPrefix(name, "ssl.", "oauth.ssl."); ok {
			l.oauth.tls["ssl."+rest] = o.take("", name)
			if rest == "endpoint.identification.algorithm" {
				l.oauth.tls["ssl."+rest] = strings.ToLower(value)
			}
		}
	}
	for name, value := range l.Extensions {
		if name == "auth" || !extensionName.MatchString(name) || !extensionValue.MatchString(value) {
			return errors.New(`a SASL extension in sasl.jaas.config or sasl.oauthbearer.extensions is invalid: ` +
				`its name must be letters other than "auth", and its value printable ASCII`)
		}
	}
	for name := range o.unread {
		if grant, ok := cutAnyPrefix(name, "oauth.refresh.token", "oauth.password.grant", "oauth.client.assertion"); ok {
			return fmt.Errorf("the option %s in sasl.jaas.config asks for a grant that is not built in: %w", strings.TrimSuffix(name, grant), ErrNeedsMechanism)
		}
	}
	return l.checkTokenSource()
}

func cutAnyPrefix(s string, prefixes ...string) (string, bool) {
	for _, p := range prefixes {
		if rest, ok := strings.CutPrefix(s, p); ok {
			return rest, true
		}
	}
	return s, false
}
