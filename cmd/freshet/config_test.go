package main

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func explainFile(t *testing.T, content string, flags ...string) (stdout, stderr string, err error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "app.properties")
	require.NoError(t, os.WriteFile(path, []byte("bootstrap.servers=localhost:9092\n"+content), 0o600))
	var out, errOut strings.Builder
	root := newRootCommand()
	root.SetOut(&out)
	root.SetErr(&errOut)
	root.SetArgs(slices.Concat([]string{"config", "explain"}, flags, []string{path}))
	err = root.Execute()
	return out.String(), errOut.String(), err
}

const securedApp = `application.id=app
producer.retries=9
lingr.ms=5
security.protocol=SASL_SSL
sasl.mechanism=PLAIN
sasl.username=u
sasl.password=hunter2
ssl.truststore.location=elsewhere.jks
client.rack=a\u001b[2Jb
`

func TestExplainText(t *testing.T) {
	stdout, stderr, err := explainFile(t, securedApp)
	require.NoError(t, err)
	require.Regexp(t, `(?m)^retries +9 +\S+app.properties:3 \(producer.retries\)$`, stdout)
	require.Regexp(t, `(?m)^sasl.password +\[hidden\] `, stdout)
	require.NotContains(t, stdout+stderr, "hunter2")
	require.NotContains(t, stdout, "\x1b")
	require.Contains(t, stderr, "did you mean linger.ms?")
	require.Equal(t, 1, strings.Count(stderr, "elsewhere.jks"))
}

func TestExplainJSON(t *testing.T) {
	var got map[string]map[string]map[string]string
	stdout, _, err := explainFile(t, securedApp, "--json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal([]byte(stdout), &got))
	require.ElementsMatch(t, []string{"streams", "producer", "main.consumer", "restore.consumer", "global.consumer", "admin"}, slices.Collect(maps.Keys(got)))
	require.Equal(t, map[string]string{"value": "0", "origin": "default"}, got["streams"]["retries"])
	require.NotContains(t, stdout, "hunter2")

	got = nil
	stdout, _, err = explainFile(t, "transactional.id=t", "--json", "--producer")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal([]byte(stdout), &got))
	require.Len(t, got, 1)
	require.Equal(t, map[string]string{"value": "producer-t", "origin": "derived from transactional.id"}, got["producer"]["client.id"])
}

func TestExplainFailsOnAFileThatCannotWork(t *testing.T) {
	for content, want := range map[string]string{
		"retries=-1":                 `retries="-1"`,
		"security.protocol=SASL_SSL": "GSSAPI",
		"security.protocol=SSL\nssl.keystore.location=../../internal/kafka/security/keystore/testdata/client.jks\nssl.keystore.password=no": "check ssl.keystore.password",
		"schema.registry.ssl.truststore.certificates=x": "schema.registry.ssl.truststore.certificates: it is not",
	} {
		_, _, err := explainFile(t, "application.id=app\n"+content)
		require.ErrorContains(t, err, want)
	}
}
