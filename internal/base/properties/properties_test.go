package properties

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/require"
)

type props = []Property

var samples = map[string]props{
	"a=1\nb:2\nc 3\n d \t= 4 \t\ne\nf=": {{"a", "1", 1}, {"b", "2", 2}, {"c", "3", 3}, {"d", "4", 4}, {"e", "", 5}, {"f", "", 6}},
	"# c\\\n ! c\n\na=1 # kept":         {{"a", "1 # kept", 4}},
	"a==b:c\na=2":                       {{"a", "=b:c", 1}, {"a", "2", 2}},
	"a=1, \\\r\n   #2\r\nb=3\rc=4\\":    {{"a", "1, #2", 1}, {"b", "3", 3}, {"c", "4", 4}},
	"a=1\\\n\nb=2\\\\\nc=3":             {{"a", "1", 1}, {"b", `2\`, 3}, {"c", "3", 4}},
	`a\ b\==\t\n\q\u00e9\ud83d\ude00\ `: {{"a b=", "\t\nqé😀 ", 1}},
	"\ufeffa=é\n\ufeffb=${x}":           {{"a", "é", 1}, {"b", "${x}", 2}},
	"a=caf\xe9":                         {{"a", "café", 1}},
	"\xff\xfea\x00=\x00\xe9\x00":        {{"a", "é", 1}},
	"\xfe\xff\x00a\x00=\x00\xe9":        {{"a", "é", 1}},
}

func TestParse(t *testing.T) {
	for text, want := range samples {
		got, err := Parse([]byte(text))
		require.NoError(t, err)
		require.Equal(t, want, got, "%q", text)
	}
}

func TestBadFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f.properties")
	load := func(content string) error {
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		_, err := Load(path)
		return err
	}
	require.NoError(t, load(strings.Repeat("#", MaxBytes)))
	require.ErrorContains(t, load(strings.Repeat("#", MaxBytes+1)), "limit of 1 MiB")
	require.ErrorContains(t, load("PK\x03\x04\x00"), "not a text file")
	require.ErrorContains(t, load(`a=\u00e`), "line 1")
	err := load("\n" + `a=C:\users\hunter2`)
	require.ErrorContains(t, err, path+": line 2")
	require.NotContains(t, err.Error(), "hunter2")
}

// FuzzParse checks that whatever parses means the same when written out again.
func FuzzParse(f *testing.F) {
	for text := range samples {
		f.Add([]byte(text))
	}
	escape := func(s string) (out string) {
		for _, unit := range utf16.Encode([]rune(s)) {
			out += fmt.Sprintf(`\u%04x`, unit)
		}
		return out
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		got, _ := Parse(data)
		for _, p := range got {
			again, err := Parse([]byte(escape(p.Key) + "=" + escape(p.Value)))
			require.NoError(t, err)
			require.Equal(t, props{{p.Key, p.Value, 1}}, again)
		}
	})
}
