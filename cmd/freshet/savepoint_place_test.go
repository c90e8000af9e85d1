package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/port"
)

const s3Key, s3Secret = "tester", "a-secret-of-the-test"

// useS3 replaces all that the environment may say of S3.
func useS3(t *testing.T, endpoint string) {
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": endpoint, "AWS_ENDPOINT_URL_S3": "", "AWS_REGION": "us-east-1", "AWS_ACCESS_KEY_ID": s3Key, "AWS_SECRET_ACCESS_KEY": s3Secret,
		"AWS_ACCESS_KEY": "", "AWS_SECRET_KEY": "", "AWS_SESSION_TOKEN": "", "AWS_PROFILE": "", "AWS_SHARED_CREDENTIALS_FILE": filepath.Join(t.TempDir(), "credentials"),
		"AWS_CONFIG_FILE": filepath.Join(t.TempDir(), "config"),
	} {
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

// startSeaweed runs an S3 server on loopback, with the bucket "backups".
func startSeaweed(t *testing.T) {
	weed := os.Getenv("FRESHET_TEST_WEED")
	if weed == "" {
		t.Skip("make test-s3 runs this with SeaweedFS")
	}
	dir, identities := t.TempDir(), filepath.Join(t.TempDir(), "s3.json")
	require.NoError(t, os.WriteFile(identities, fmt.Appendf(nil,
		`{"identities": [{"name": "tester", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin", "Read", "Write", "List"]}]}`, s3Key, s3Secret), 0o600))
	args := []string{
		"server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=16",
		"-filer.localSocket=" + filepath.Join(dir, "f"), "-s3", "-s3.config=" + identities, "-s3.localSocket=" + filepath.Join(dir, "s"), "-s3.port.iceberg=0",
	}
	var address string
	for _, service := range []string{"master", "volume", "filer", "s3"} {
		for _, flag := range []string{".port.grpc=", ".port="} {
			var err error
			address, err = port.Free()
			require.NoError(t, err)
			args = append(args, "-"+service+flag+strings.TrimPrefix(address, "127.0.0.1:"))
		}
	}
	useS3(t, "http://"+address)
	server := exec.CommandContext(t.Context(), weed, args...)
	server.Dir, server.Env = dir, []string{"HOME=" + dir}
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // It has been killed.
	client, err := newS3Client()
	require.NoError(t, err)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		conn, err := net.Dial("tcp", address)
		require.NoError(c, err)
		require.NoError(c, conn.Close())
		require.NoError(c, client.MakeBucket(t.Context(), "backups", minio.MakeBucketOptions{}))
	}, 3*time.Minute, 200*time.Millisecond)
}

func TestSavepointsInS3(t *testing.T) {
	startSeaweed(t)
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
		profile := fmt.Appendf(nil, "[backup]\naws_access_key_id = %s\naws_secret_access_key = %s\n", s3Key, s3Secret)
		require.NoError(t, os.WriteFile(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), profile, 0o600))
		_, err = a.savepoint("restore", "s3://backups/nothing")
		require.ErrorContains(t, err, "holds no savepoint")
	})
}
