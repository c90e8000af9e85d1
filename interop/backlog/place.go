package main

import (
	"context"
	"os"
	"path/filepath"

	"github.com/freshet-go/freshet/internal/kafkatest/s3test"
)

// place is where a savepoint goes.
type place struct {
	// name and env are for the tool.
	name string
	env  []string
	read func(file string) ([]byte, error)
}

func (h *harness) runShopSavepointInDirectory(ctx context.Context, name string) error {
	dir := filepath.Join(h.dir, name)
	return h.runShopSavepoint(ctx, name, place{name: dir, read: func(file string) ([]byte, error) { return os.ReadFile(filepath.Join(dir, file)) }})
}

func (h *harness) runShopSavepointInS3(ctx context.Context, name string) error {
	server, err := s3test.Start(ctx, h.weed)
	if err != nil {
		return err
	}
	defer server.Close()
	p := place{name: "s3://" + s3test.Bucket + "/" + name, read: func(file string) ([]byte, error) { return server.Read(ctx, name+"/"+file) }}
	for variable, value := range s3test.Env(server.Endpoint(), h.dir) {
		p.env = append(p.env, variable+"="+value)
	}
	return h.runShopSavepoint(ctx, name, p)
}
