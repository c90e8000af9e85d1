package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/freshet-go/freshet/internal/kafkatest"
	"github.com/freshet-go/freshet/internal/kafkatest/apache"
)

func execute(ctx context.Context, args ...string) (stdout, stderr string, code int) {
	var out bytes.Buffer
	log, err := os.CreateTemp("", "wordcount-log-")
	if err != nil {
		return "", err.Error(), -1
	}
	code = command().Execute(ctx, args, &out, log)
	text, _ := os.ReadFile(log.Name())
	_, _ = log.Close(), os.Remove(log.Name())
	return out.String(), string(text), code
}

// count runs the example, and checks that what it prints is in order.
func count(t *testing.T, args ...string) map[string]int {
	t.Helper()
	stdout, stderr, code := execute(t.Context(), append([]string{"--top", "0"}, args...)...)
	require.Zero(t, code, stderr)
	counts, previous := map[string]int{}, 1<<30
	for line := range strings.Lines(stdout) {
		word, number, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		n, err := strconv.Atoi(number)
		require.NoError(t, err)
		require.LessOrEqual(t, n, previous)
		counts[word], previous = n, n
	}
	return counts
}

func write(t *testing.T, text string) string {
	name := filepath.Join(t.TempDir(), "text")
	require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	return name
}

func TestTheBooksCountsEqualAnIndependentCount(t *testing.T) {
	root, err := exec.CommandContext(t.Context(), "go", "env", "GOROOT").Output()
	require.NoError(t, err)
	book := filepath.Join(strings.TrimSpace(string(root)), "src", "testdata", "Isaac.Newton-Opticks.txt")
	text, err := os.ReadFile(book)
	require.NoError(t, err)
	words := regexp.MustCompile(`[\pL\p{Nd}][\pL\p{Nd}\pM]*`).FindAllString(strings.ToLower(string(text)), -1)
	times := func(n int) map[string]int {
		want := map[string]int{}
		for _, word := range words {
			want[word] += n
		}
		return want
	}
	scenario := func(t *testing.T, brokers string) {
		dir := t.TempDir()
		flags := func(dir string) []string { return []string{"--brokers", brokers, "--set", "state.dir=" + dir} }
		require.Equal(t, times(1), count(t, append(flags(dir), book)...))
		require.Equal(t, times(2), count(t, append(flags(dir), book)...), "after a restart")
		require.NoError(t, os.RemoveAll(dir))
		require.Equal(t, times(3), count(t, append(flags(dir), book)...), "without local state")

		ctx, stop := context.WithCancel(t.Context())
		served := make(chan string)
		go func() {
			_, stderr, code := execute(ctx, flags(t.TempDir())...)
			served <- fmt.Sprint(code, " ", stderr)
		}()
		got := count(t, append(flags(dir), book, book, book)...)
		stop()
		assert.Regexp(t, "^0 ", <-served)
		require.Equal(t, times(6), got, "with a second instance")
	}
	t.Run("embedded", func(t *testing.T) { scenario(t, kafkatest.Embedded(t).Addr()) })
	t.Run("kafka", func(t *testing.T) { scenario(t, kafkatest.Apache(t, apache.Options{}).Addr()) })
}

func TestTextAsPeopleSaveIt(t *testing.T) {
	const text = "Été, été!\r\n\r\n2 words"
	utf16 := func(order unicode.Endianness) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
		require.NoError(t, err)
		return encoded
	}
	assert.Equal(t, map[string]int{"été": 8, "2": 4, "words": 4, "long": 150_000, "é": 150_000}, count(t,
		write(t, text), write(t, "\ufeff"+text), write(t, utf16(unicode.LittleEndian)), write(t, utf16(unicode.BigEndian)),
		write(t, ""), write(t, strings.Repeat("long—é ", 150_000))))
}

func TestMarksStayInTheirWordsAndSpellingsAreOne(t *testing.T) {
	const text = "हिन्दी, हिन्दी! caf\u00e9 cafe\u0301 CAFE\u0301 cafe \u0130 I\u0307 \u01f0 J\u030c \u2764\ufe0f \u2764\ufe0fcafe"
	assert.Equal(t, map[string]int{"हिन्दी": 2, "caf\u00e9": 3, "cafe": 2, "i": 2, "\u01f0": 2}, count(t, write(t, text)))
}

func TestBadInputIsNamed(t *testing.T) {
	for want, args := range map[string][]string{
		"line 2: the encoding is not UTF-8": {write(t, "fine\ncaf\xe9")},
		"line 1: the encoding is not UTF-8": {write(t, "n\x00o\x00 \x00m\x00a\x00r\x00k\x00")},
		"a word is longer than":             {write(t, strings.Repeat("x", 1<<20))},
		"absent.txt":                        {filepath.Join(t.TempDir(), "absent.txt")},
		"linger.ms":                         {"--set", "linger.ms=soon", write(t, "x")},
	} {
		stdout, stderr, code := execute(t.Context(), args...)
		assert.Equal(t, 1, code)
		assert.Empty(t, stdout)
		assert.Contains(t, stderr, want)
	}
}
