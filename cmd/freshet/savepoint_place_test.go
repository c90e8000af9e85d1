package main

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/s3test"
)

func useS3(t *testing.T, endpoint string) {
	for name, value := range s3test.Env(endpoint, t.TempDir()) {
		t.Setenv(name, value)
	}
}

func TestAPlaceThatCannotBeIsRefused(t *testing.T) {
	useS3(t, "http://127.0.0.1:1")
	for text, want := range map[string]string{"": "is empty", "gs://bucket/x": `"gs://"`, "s3:///x": "s3://bucket/prefix", "s3://key:hidden@bucket/x": "environment"} {
		_, err := openPlace(text)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hidden")
	}
	t.Setenv("AWS_ENDPOINT_URL", "127.0.0.1:1")
	_, err := openPlace("s3://bucket")
	require.ErrorContains(t, err, "AWS_ENDPOINT_URL")
	useS3(t, "http://127.0.0.1:1")
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	_, err = openPlace("s3://bucket")
	require.ErrorContains(t, err, "only one of")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	_, err = openPlace("s3://bucket")
	require.ErrorContains(t, err, "no keys")
}

func TestSavepointsInS3(t *testing.T) {
	weed := os.Getenv("FRESHET_TEST_WEED")
	if weed == "" {
		t.Skip("make test-s3 runs this with SeaweedFS")
	}
	server, err := s3test.Start(t.Context(), weed)
	require.NoError(t, err)
	t.Cleanup(server.Close)
	useS3(t, server.Endpoint())
	t.Run("word count", func(t *testing.T) {
		saveWordCountAndFinishInClones(t, kafkatest.Kafka(t), "s3://backups/word count/né?/")
	})
	t.Run("damage", func(t *testing.T) { refuseDamage(t, kafkatest.Kafka(t), "s3://backups") })
	t.Run("keys", func(t *testing.T) {
		a := newTestApp(t, kafkatest.Kafka(t), "absent")
		_, err := a.savepoint("restore", "s3://elsewhere/x")
		require.ErrorContains(t, err, "the bucket does not exist")
		t.Setenv("AWS_SECRET_ACCESS_KEY", "a-wrong-secret")
		_, err = a.savepoint("restore", "s3://backups")
		require.ErrorContains(t, err, "SignatureDoesNotMatch")
		assert.NotContains(t, err.Error(), "a-wrong-secret")

		t.Setenv("AWS_ACCESS_KEY_ID", "")
		t.Setenv("AWS_SECRET_ACCESS_KEY", "")
		t.Setenv("AWS_PROFILE", "backup")
		profile := fmt.Appendf(nil, "[backup]\naws_access_key_id = %s\naws_secret_access_key = %s\n", s3test.Key, s3test.Secret)
		require.NoError(t, os.WriteFile(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), profile, 0o600))
		_, err = a.savepoint("restore", "s3://backups/nothing")
		require.ErrorContains(t, err, "holds no savepoint")
	})
}
