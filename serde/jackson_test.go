package serde_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/serde"
)

func TestJacksonEscapes(t *testing.T) {
	s := serde.Jackson[string]()
	for text, want := range map[string]string{
		"<é日>":         `"<é日>"`,
		"a🙂\"":         `"a\uD83D\uDE42\""`,
		"\x1f\n":       `"\u001F\n"`,
		"\u2028\u2029": "\"\u2028\u2029\"",
		`\u001f\`:      `"\\u001f\\"`,
	} {
		data, err := s.Append(new(serde.Context), []byte(`\`), text)
		require.NoError(t, err)
		assert.Equal(t, `\`+want, string(data))
		back, err := s.Decode(new(serde.Context), data[1:])
		require.NoError(t, err)
		assert.Equal(t, text, back)
	}
}
