package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/freshet-go/freshet/internal/simulation/check"
)

const module = "github.com/freshet-go/freshet"

// buildWorld builds the command that makes one run, in dir.
func buildWorld(dir string, flags ...string) (binary string, err error) {
	binary = filepath.Join(dir, "world.exe")
	args := slices.Concat([]string{"build", "-tags", "synctests", "-o", binary}, flags, []string{module + "/internal/simulation/world"})
	if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", strings.Join(args, " "), err, out)
	}
	return binary, nil
}

type run struct {
	check.Result
	number  int
	history string
}

// runWorld makes one run. One that panics or never ends counts as stuck.
func runWorld(binary string, seed uint64, number int) *run {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, binary, "-seed", fmt.Sprint(seed), "-run", fmt.Sprint(number))
	cmd.Env = append(os.Environ(), "GOMAXPROCS=1") // More threads would mostly wake each other.
	out, err := cmd.CombinedOutput()
	r := &run{number: number, history: string(out)}
	if err == nil {
		last := strings.LastIndex(strings.TrimSuffix(r.history, "\n"), "\n") + 1
		r.history, err = r.history[:last], json.Unmarshal(out[last:], &r.Result)
	}
	if err != nil {
		r.Note(&r.Stuck, "the run did not reach its end: %v", err)
	}
	return r
}
