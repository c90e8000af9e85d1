package security

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLoginsThatCannotBeHonoured(t *testing.T) {
	const (
		plain = "org.apache.kafka.common.security.plain.PlainLoginModule required username=u password=hunter2;"
		oauth = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
	)
	for _, c := range []struct {
		mechanism, jaas string
		more            mapSettings
		want            string
		pluggable       bool
	}{
		{"GSSAPI", plain, nil, "the default, which is not built in", true},
		{"SCRAM-SHA-1", plain, nil, "set it to PLAIN, SCRAM-SHA-256", true},
		{"AWS_MSK_IAM", "software.amazon.msk.auth.iam.IAMLoginModule required;", nil, "MSK IAM", true},
		{OAuthBearer, oauth + ";", mapSettings{"sasl.login.callback.handler.class": "software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler"}, "MSK IAM", true},
		{Plain, plain, mapSettings{"sasl.client.callback.handler.class": "com.example.Vault"}, "com.example.Vault", true},
		{Plain, "com.example.Login required password=hunter2;", nil, "login module", true},
		{Plain, "", mapSettings{"sasl.username": "u"}, "needs a user and a password", true},
		{OAuthBearer, oauth + ";", nil, "needs a source of tokens", true},
		{OAuthBearer, oauth + "oauth.token.endpoint.uri='https://127.0.0.1';", nil, "needs a client", true},
		{OAuthBearer, oauth + "oauth.refresh.token=hunter2;", nil, "oauth.refresh.token", true},
		{OAuthBearer, oauth + "extension_auth=hunter2;", nil, "extension", false},
		{OAuthBearer, plain, nil, "does not suit", false},
		{Plain, plain, mapSettings{"sasl.password": "other"}, "sasl.password and the option password", false},
	} {
		s := mapSettings{"sasl.mechanism": c.mechanism, "sasl.jaas.config": c.jaas}
		for key, value := range c.more {
			s[key] = value
		}
		_, err := ParseLogin(s)
		require.ErrorContains(t, err, c.want)
		require.Equal(t, c.pluggable, errors.Is(err, ErrNeedsMechanism), "%v", err)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestDelegationTokens(t *testing.T) {
	login, err := ParseLogin(mapSettings{
		"sasl.mechanism":   Scram256,
		"sasl.jaas.config": `shaded.org.apache.kafka.common.security.scram.ScramLoginModule required username=id password="a==" tokenauth="true" debug=true;`,
	})
	require.NoError(t, err)
	require.Equal(t, &Login{Mechanism: Scram256, User: "id", Password: "a==", Delegated: true, Ignored: []string{"debug"}}, login)
}
