package jaas_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/internal/kafka/security/jaas"
)

var valid = map[string]map[string]string{
	`a.B required;`: {},
	`a.B   REQUIRED   username='u'   password='p' ;  `:       {"username": "u", "password": "p"},
	"a.B Sufficient\n\tuser = u\n pass=a/b+c==;":             {"user": "u", "pass": "a/b+c=="},
	`a.B optional p="x; y='z'" q='"' r="";`:                  {"p": "x; y='z'", "q": `"`, "r": ""},
	`a.B requisite p="a\\b\"c\n\101\777\q";`:                 {"p": "a\\b\"c\nA?7q"},
	`a.B required oauth.client.id="i"oauth.uri="http://x";`:  {"oauth.client.id": "i", "oauth.uri": "http://x"},
	"/* c */ a.B required // c\n p=1 /**/ p=\"é\"; // after": {"p": "é"},
}

func TestParse(t *testing.T) {
	for text, options := range valid {
		m, err := jaas.Parse(text)
		require.NoError(t, err, text)
		require.Equal(t, jaas.Module{Class: "a.B", Options: options}, m)
	}
}

func TestErrorsGiveThePlaceButNoText(t *testing.T) {
	for text, want := range map[string]string{
		``:                                  "character 1: expected a login module",
		`a.B password="hunter2";`:           "character 5: expected required",
		`a.B required password="hunter2"`:   "character 32: expected a closing ';'",
		`a.B required password="hunter2;`:   "character 23: expected this quote to be closed",
		`a.B required password=my hunter2;`: "needs quotes",
		`a.B required password=my;hunter2;`: "only one login module",
		`a.B required password=;`:           "an option's value",
		`a.B required password=“hunter2”;`:  "straight quotes",
	} {
		_, err := jaas.Parse(text)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

// FuzzParse checks that whatever parses means the same when written out again.
func FuzzParse(f *testing.F) {
	for text := range valid {
		f.Add(text)
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	f.Fuzz(func(t *testing.T, text string) {
		m, err := jaas.Parse(text)
		if err != nil {
			require.Regexp(t, `^at character \d+: expected `, err.Error())
			return
		}
		written := m.Class + " required"
		for name, value := range m.Options {
			written += ` "` + escape(name) + `"="` + escape(value) + `"`
		}
		again, err := jaas.Parse(written + ";")
		require.NoError(t, err)
		require.Equal(t, m, again)
	})
}
