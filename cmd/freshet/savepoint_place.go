package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/freshet-go/freshet/internal/runtime/savepoint"
)

// openPlace reads a PLACE. It does not connect.
func openPlace(text string) (savepoint.Place, error) {
	scheme, rest, remote := strings.Cut(text, "://")
	switch {
	case text == "":
		return nil, errors.New("the PLACE is empty: give a directory, or s3://bucket/prefix")
	case !remote:
		return savepoint.Dir(text), nil
	case !strings.EqualFold(scheme, "s3"):
		return nil, fmt.Errorf("a PLACE cannot start with %q: give a directory, or s3://bucket/prefix", scheme+"://")
	}
	name, prefix, _ := strings.Cut(rest, "/")
	if name == "" || strings.ContainsAny(name, ":@") { // Not echoed: it may have a secret.
		return nil, errors.New("a PLACE in S3 has the form s3://bucket/prefix, and takes its endpoint and keys from the AWS environment variables")
	}
	if prefix = strings.Trim(prefix, "/"); prefix != "" {
		prefix += "/"
	}
	client, err := newS3Client()
	return &bucket{client, name, prefix}, err
}

func newS3Client() (*minio.Client, error) {
	endpoint, err := url.Parse(cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Host == "" || endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" {
		return nil, errors.New("AWS_ENDPOINT_URL must have the form https://host or http://host:port")
	}
	keys, err := s3Keys()
	if err != nil {
		return nil, err
	}
	return minio.New(endpoint.Host, &minio.Options{
		Creds: keys, Secure: endpoint.Scheme == "https", Region: cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
	})
}

// s3Keys takes those of the environment, or else of the profile. It never asks a metadata service.
func s3Keys() (*credentials.Credentials, error) {
	keys := credentials.NewEnvAWS()
	found, _ := keys.GetWithContext(nil) // Reading the environment cannot fail.
	switch id, secret := found.AccessKeyID != "", found.SecretAccessKey != ""; {
	case id && secret:
		return keys, nil
	case id || secret:
		return nil, errors.New("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set: set both, or neither to use a profile")
	}
	const advice = "there are no keys for S3: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or put them in the shared credentials file"
	keys = credentials.NewFileAWSCredentials("", "")
	// The error is not shown, since it can quote a line of that file.
	if found, err := keys.GetWithContext(nil); err != nil || found.AccessKeyID == "" {
		return nil, fmt.Errorf("%s under the profile %q", advice, cmp.Or(os.Getenv("AWS_PROFILE"), "default"))
	}
	return keys, nil
}

// bucket is a prefix in S3, as a savepoint.Place.
type bucket struct {
	client       *minio.Client
	name, prefix string
}

func (b *bucket) String() string { return strings.TrimSuffix("s3://"+b.name+"/"+b.prefix, "/") }

func (b *bucket) Put(ctx context.Context, name string, data []byte) error {
	_, err := b.client.PutObject(ctx, b.name, b.prefix+name, bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{DisableMultipart: true, SendContentMd5: true})
	return explainS3(ctx, err)
}

func (b *bucket) Get(ctx context.Context, name string) (data []byte, err error) {
	// The client repeats a request that fails, but not an answer that breaks off.
	for range 3 {
		var body io.ReadCloser
		if body, _, _, err = (minio.Core{Client: b.client}).GetObject(ctx, b.name, b.prefix+name, minio.GetObjectOptions{}); err != nil {
			break
		}
		data, err = io.ReadAll(body)
		if err = errors.Join(err, body.Close()); err == nil {
			break
		}
	}
	return data, explainS3(ctx, err)
}

func (b *bucket) Remove(ctx context.Context, name string) error {
	return explainS3(ctx, b.client.RemoveObject(ctx, b.name, b.prefix+name, minio.RemoveObjectOptions{}))
}

func explainS3(ctx context.Context, err error) error {
	switch code := minio.ToErrorResponse(err).Code; {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("S3 has not answered: %w", context.Cause(ctx))
	case code == minio.NoSuchKey:
		return fs.ErrNotExist
	case code == minio.NoSuchBucket:
		return errors.New("the bucket does not exist: create it")
	case code != "":
		return fmt.Errorf("S3 answers %s: %w", code, err)
	}
	return err
}
