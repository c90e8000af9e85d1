package config_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/kafka/security"
)

func TestFilesThatUsersBring(t *testing.T) {
	load := func(name string, warnings int) *config.Config {
		cfg := app(t, config.File(filepath.Join("testdata", name+".properties")))
		require.Len(t, cfg.Warnings(), warnings)
		for _, w := range cfg.Warnings() {
			require.NotContains(t, w, "unknown")
		}
		return cfg
	}

	cfg := load("confluent", 1)
	require.Equal(t, []string{"one.example:9092", "[::1]:9092"}, cfg.GlobalConsumer().List(config.BootstrapServers))
	login, err := security.ParseLogin(cfg.RestoreConsumer())
	require.NoError(t, err)
	require.Equal(t, `hunter2;/+\=`, login.Password)
	require.Equal(t, "key:hunter2", cfg.Registry().String(config.BasicAuthUserInfo))

	cfg = load("librdkafka", 1)
	require.Equal(t, "SCRAM-SHA-512", cfg.Admin().String(config.SASLMechanism))
	require.EqualValues(t, 7, cfg.Producer().Int(config.LingerMs))
	require.Empty(t, cfg.Topic())

	_, err = security.ParseLogin(load("msk", 0).Admin())
	require.ErrorIs(t, err, security.ErrNeedsMechanism)

	cfg = load("streams", 6)
	require.Equal(t, "one.example:9092,two.example:9092", cfg.Admin().String(config.BootstrapServers))
	require.EqualValues(t, 1<<20, cfg.Streams().Int(config.StatestoreCacheMaxBytes))
	require.Equal(t, config.PolicySkip, cfg.Streams().String(config.ErrorsDecodePolicy))
	require.Equal(t, "lz4", cfg.Producer().String(config.CompressionType))
}

func TestProviders(t *testing.T) {
	secrets := file(t, "user=old", "user=${not:expanded}")
	dir := filepath.Dir(secrets)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "zone"), []byte("z1\n"), 0o600))
	t.Setenv("CONFIGTEST_N", "7")
	const kafka = "org.apache.kafka.common.config.provider."
	providers := config.Map{
		"config.providers":                           "a, b,c",
		"config.providers.a.class":                   kafka + "FileConfigProvider",
		"config.providers.a.param.allowed.paths":     dir,
		"config.providers.b.class":                   kafka + "DirectoryConfigProvider",
		"config.providers.c.class":                   kafka + "EnvVarConfigProvider",
		"config.providers.c.param.allowlist.pattern": "CONFIGTEST_.*",
	}
	cfg := app(t, providers, config.Map{"client.rack": "${a:" + secrets + ":user}-${b:" + dir + ":zone}-$5", "retries": "${c:CONFIGTEST_N}"})
	require.Empty(t, cfg.Warnings())
	require.Equal(t, "${not:expanded}-z1-$5", cfg.Streams().String(config.ClientRack))
	require.EqualValues(t, 7, cfg.Admin().Int(config.Retries))

	for placeholder, want := range map[string]string{
		"${vault:x}":                    "declared in config.providers",
		"${HOME}":                       "declared in config.providers",
		"${a:" + secrets + ":absent}":   "has no key absent",
		"${a:" + dir + "/../other:key}": "outside the provider's allowed.paths",
		"${a:key}":                      "needs a path",
		"${b:" + dir + ":../zone}":      "directly in the directory",
		"${c:CONFIGTEST_ABSENT}":        "is not set",
		"${c:PATH}":                     "allowlist.pattern",
	} {
		got := appError(t, providers, config.Map{"retries": placeholder})
		require.Contains(t, got, "retries (map): ")
		require.Contains(t, got, want)
		require.Equal(t, 1, strings.Count(got, "\n"), got)
	}
	require.Contains(t, appError(t, providers, config.Map{"config.providers.a.class": "com.example.Vault"}), "com.example.Vault")
}

func TestRegistry(t *testing.T) {
	login := config.Map{"security.protocol": "SASL_SSL", "sasl.mechanism": "PLAIN", "sasl.username": "u", "sasl.password": "p", "ssl.ca.location": "brokers.pem"}
	for want, settings := range map[string]config.Map{
		"":      {"schema.registry.url": "https://one.example"},
		"a:b/c": {"schema.registry.url": "https://a:b%2Fc@one.example"},
		"k:s":   {"schema.registry.basic.auth.user.info": "k:s"},
		"u:p":   {"basic.auth.credentials.source": "SASL_INHERIT"},
	} {
		registry := app(t, login, settings, config.Map{"schema.registry.ssl.truststore.location": "registry.jks"}).Registry()
		require.Equal(t, want, registry.String(config.BasicAuthUserInfo))
		require.Equal(t, "registry.jks", registry.String(config.SSLTruststoreLocation))
		require.Empty(t, registry.String("ssl.ca.location"))
	}
}

func TestSecretsAreHiddenEverywhere(t *testing.T) {
	cfg := app(t, config.File(file(t,
		"security.protocol=SASL_SSL",
		"sasl.mechanism=PLAIN",
		"sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username=u password=hunter2;",
		"ssl.keystore.key=hunter2",
		"ssl.keystore.certificate.chain=-----BEGIN PRIVATE KEY-----hunter2",
		"ssl.key.password=hunter2",
		"ssl.truststore.location=MII"+strings.Repeat("hunter2", 10),
		"ssl.keystore.pasword=hunter2",
		"consumer.ssl.truststore.password=hunter2",
		"MIIEvQIBADANBghunter2",
		"sasl.oauthbearer.token.endpoint.url=https://one.example/token?key=hunter2",
		"schema.registry.url=https://u:hunter2@one.example,https://u:p@hunter2@two.example",
		"topic.vendor.secret=hunter2",
	)))
	var out bytes.Buffer
	type holder struct {
		view config.View
		cfg  config.Config
		ptr  *config.Config
	}
	for _, v := range []any{cfg, *cfg, cfg.Producer(), cfg.Registry(), holder{cfg.Admin(), *cfg, cfg}, cfg.Explain(), cfg.Warnings()} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
			fmt.Fprintf(&out, verb, v)
		}
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "v", v)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "v", v)
		require.NoError(t, json.NewEncoder(&out).Encode(v))
	}
	for _, lines := range [][]string{
		{`acks=all\`, "sasl.password=hunter2"},
		{"schema.registry.url=u:hunter2@one.example"},
		{"sasl.password=a${hunter2}"},
		{"security.protocol=SASL_SSL", "sasl.jaas.config=hunter2"},
		{"basic.auth.user.info=hunter2"},
	} {
		out.WriteString(appError(t, config.File(file(t, lines...))))
	}
	require.Contains(t, out.String(), "ssl.key.password=[hidden]")
	require.Contains(t, out.String(), "two.example")
	require.Zero(t, strings.Count(out.String(), "hunter2"))
}

func TestAFileOfRubbishGivesBoundedOutput(t *testing.T) {
	lines := make([]string, 5000)
	for i := range lines {
		lines[i] = fmt.Sprintf("key.%d=1", i)
	}
	warnings := app(t, config.File(file(t, lines...))).Warnings()
	require.Len(t, warnings, 201)
	require.Equal(t, "and more", warnings[200])
}
