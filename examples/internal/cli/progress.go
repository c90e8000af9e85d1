package cli

import (
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// ShowProgress draws a bar on standard error until the result is called. Off a terminal it draws
// only the last state.
func (e *Env) ShowProgress(what string, total int64, current func() int64) (stop func()) {
	file, ok := e.Stderr.(*os.File)
	live := ok && term.IsTerminal(int(file.Fd()))
	if total == 0 {
		return func() {}
	}
	bar := progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(e.Stderr), progressbar.OptionSetDescription(what), progressbar.OptionShowCount())
	draw := func() { _ = bar.Set64(min(current(), total)) } // A bar that cannot be drawn is no failure.
	stopped, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for live {
			select {
			case <-stopped:
				return
			case <-time.After(100 * time.Millisecond):
				draw()
			}
		}
	}()
	return func() {
		close(stopped)
		<-done
		draw()
		_, _ = fmt.Fprintln(e.Stderr)
	}
}
