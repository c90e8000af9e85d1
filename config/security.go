package config

import (
	"errors"
	"net/url"
	"strings"

	"github.com/freshet-go/freshet/internal/kafka/security"
)

// checkSecurity finds what is wrong without opening a file. Settings that merely
// need a mechanism from the program pass; creating a client judges them.
func (r *resolver) checkSecurity() {
	for _, c := range clients {
		v, ok := r.views[c.scope]
		if !ok || c.scope&kafka == 0 {
			continue
		}
		protocol := v.String(SecurityProtocol)
		if r.given(SecurityProtocol, c.scope) && !v.IsSet(SecurityProtocol) {
			continue // invalid, and reported
		}
		r.checkListenerPrefix(v)
		if strings.HasSuffix(protocol, "SSL") {
			r.checkTLS(v, "")
		} else {
			v.markAllIdle(tlsSettings, SecurityProtocol+" is "+protocol+", without TLS")
		}
		if strings.HasPrefix(protocol, "SASL") {
			r.checkLogin(v)
		} else {
			v.markAllIdle(loginSettings, SecurityProtocol+" is "+protocol+", without SASL")
		}
	}
	r.deriveRegistry(r.views[registry])
}

func (v View) markAllIdle(settings []definition, why string) {
	for _, d := range settings {
		v.markIdle(d.key, why)
	}
}

func (r *resolver) checkListenerPrefix(v View) {
	e := v.values[BootstrapServers].given
	if e == nil {
		return
	}
	listener := strings.TrimSuffix(listenerPrefix.FindString(strings.TrimSpace(e.value())), "://")
	if implied, ok := protocols.parse(listener); ok && implied != v.String(SecurityProtocol) {
		r.warnf("the prefix %s:// in %s (%s) has no effect, and %s is %s", listener, e.written, e.origin, SecurityProtocol, v.String(SecurityProtocol))
	}
}

func (r *resolver) checkTLS(v View, client string) {
	for _, err := range security.CheckTLS(v) {
		r.errorf("%s%v", client, err)
	}
	if key := "enable.ssl.certificate.verification"; !v.Bool(key) {
		r.warnf("%s accepts any certificate, so anyone on the network can pose as the server", v.cite(key))
	}
}

func (r *resolver) checkLogin(v View) {
	login, err := security.ParseLogin(v)
	if err != nil {
		if !errors.Is(err, security.ErrNeedsMechanism) {
			r.errorf("%v%s", err, jaasOrigin(v))
		}
		return
	}
	for _, name := range login.Ignored {
		r.warnf("the option %s in %s has no effect with %s%s", name, SASLJAASConfig, login.Mechanism, jaasOrigin(v))
	}
	for _, d := range loginSettings {
		forOAuth := strings.HasPrefix(d.key, "sasl.oauthbearer.") || strings.HasPrefix(d.key, "sasl.login.")
		forPassword := d.key == SASLUsername || d.key == SASLPassword
		if oauth := login.Mechanism == security.OAuthBearer; forOAuth && !oauth || forPassword && oauth {
			v.markIdle(d.key, SASLMechanism+" is "+login.Mechanism)
		}
	}
}

func jaasOrigin(v View) string {
	if e := v.values[SASLJAASConfig].given; e != nil {
		return " (" + e.source(SASLJAASConfig) + ")"
	}
	return ""
}

// deriveRegistry leaves the credentials in BasicAuthUserInfo, wherever they came from.
func (r *resolver) deriveRegistry(v View) {
	r.checkTLS(v, "for the Schema Registry, with the prefix "+registryPrefix+": ")
	if v.String(BasicAuthUserInfo) != "" {
		v.derive(BasicAuthCredentialsSource, "USER_INFO", derivedFrom+BasicAuthUserInfo)
	}
	source := v.cite(BasicAuthCredentialsSource)
	switch v.String(BasicAuthCredentialsSource) {
	case "USER_INFO":
		if given := r.given(BasicAuthUserInfo, registry); !given || v.IsSet(BasicAuthUserInfo) && !strings.Contains(v.String(BasicAuthUserInfo), ":") {
			r.errorf("%s must be user:password, because of %s", BasicAuthUserInfo, source)
		}
	case "SASL_INHERIT":
		from := r.views[streams]
		if r.mode == standalone {
			from = r.views[producer]
		}
		login, err := security.ParseLogin(from)
		if err != nil || login.Mechanism == security.OAuthBearer {
			r.errorf("%s needs a PLAIN or SCRAM login with a user and a password", source)
			return
		}
		v.replace(BasicAuthUserInfo, login.User+":"+login.Password, "the SASL login")
	default:
		v.replace(BasicAuthUserInfo, urlCredentials(v.List(SchemaRegistryURL)), SchemaRegistryURL)
	}
	if v.String(BasicAuthUserInfo) != "" && v.String(BearerAuthToken) != "" {
		r.errorf("the Schema Registry takes basic authentication or %s, not both: remove one", BearerAuthToken)
	}
}

func (v View) replace(key, text, source string) {
	if e := v.values[key].given; e != nil {
		e.dismissal = BasicAuthCredentialsSource + " selects " + source
	} else if text == "" {
		return
	}
	v.put(key, text, derivedFrom+source)
}

func urlCredentials(urls []string) string {
	for _, s := range urls {
		if u, err := url.Parse(s); err == nil && u.User != nil {
			password, _ := u.User.Password()
			return u.User.Username() + ":" + password
		}
	}
	return ""
}
