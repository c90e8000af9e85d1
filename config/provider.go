package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/freshet-go/freshet/internal/base/properties"
)

const providersKey = "config.providers"

// A provider returns the text for ${alias:path:key}.
type provider func(path, key string) (string, error)

var (
	placeholder = regexp.MustCompile(`\$\{([^}]*)\}`)
	unfilled    = regexp.MustCompile(`\{\{\s*[\w .-]+\s*\}\}`)
)

// expandPlaceholders replaces ${alias:[path:]key} in every value, once: what a
// provider returns is never expanded again.
func (r *resolver) expandPlaceholders() {
	providers := r.providers()
	for _, e := range r.entries {
		if e.used || e.invalid {
			continue
		}
		fail := func(problem string) {
			r.errorf("%s (%s): %s", e.written, e.origin, problem)
			e.invalid = true
		}
		if unfilled.MatchString(e.value()) {
			fail("a {{ ... }} placeholder was left unfilled; replace it with the real value")
			continue
		}
		e.text = boxed(placeholder.ReplaceAllStringFunc(e.value(), func(match string) string {
			alias, rest, ok := strings.Cut(match[2:len(match)-1], ":")
			lookup := providers[alias]
			if !ok || lookup == nil {
				// The match may be part of a password, so it is not quoted.
				fail("a ${...} placeholder is unresolved: its form is ${alias:[path:]key}, with the alias declared in " + providersKey)
				return ""
			}
			path, key := "", rest
			if i := strings.LastIndexByte(rest, ':'); i >= 0 {
				path, key = rest[:i], rest[i+1:]
			}
			text, err := lookup(path, key)
			if err != nil {
				fail(fmt.Sprintf("%s is unresolved: %v", match, err))
			}
			return text
		}))
	}
}

func (r *resolver) providers() map[string]provider {
	take := func(key string) string {
		e := r.byKey[key]
		if e == nil {
			return ""
		}
		e.used = true
		return strings.TrimSpace(e.value())
	}
	providers := map[string]provider{}
	for _, alias := range splitList(take(providersKey)) {
		stem := providersKey + "." + alias
		switch class := take(stem + ".class"); simpleName(class) {
		case "FileConfigProvider":
			providers[alias] = fileProvider(splitList(take(stem + ".param.allowed.paths")))
		case "DirectoryConfigProvider":
			providers[alias] = directoryProvider(splitList(take(stem + ".param.allowed.paths")))
		case "EnvVarConfigProvider":
			providers[alias] = envProvider(take(stem + ".param.allowlist.pattern"))
		default:
			err := fmt.Errorf("%s.class=%q: must be Kafka's FileConfigProvider, DirectoryConfigProvider or EnvVarConfigProvider", stem, class)
			r.errorf("%v", err)
			providers[alias] = func(string, string) (string, error) { return "", errors.New("its provider is invalid") }
		}
	}
	return providers
}

func fileProvider(allowed []string) provider {
	return func(path, key string) (string, error) {
		if err := checkAllowed(allowed, path); err != nil {
			return "", err
		}
		props, err := properties.Load(path)
		if err != nil {
			return "", err
		}
		for _, p := range slices.Backward(props) {
			if p.Key == key {
				return p.Value, nil
			}
		}
		return "", fmt.Errorf("%s has no key %s", path, key)
	}
}

func directoryProvider(allowed []string) provider {
	return func(dir, name string) (string, error) {
		if name != filepath.Base(name) {
			return "", errors.New("the key must be the name of a file directly in the directory")
		}
		if err := checkAllowed(allowed, dir); err != nil {
			return "", err
		}
		data, err := properties.ReadFile(filepath.Join(dir, name))
		// Editors and echo end a file with a newline, which no password wants.
		return strings.TrimRight(string(data), "\r\n"), err
	}
}

func envProvider(pattern string) provider {
	return func(path, name string) (string, error) {
		if path != "" {
			return "", errors.New("the environment provider takes no path and no default")
		}
		if pattern != "" {
			if ok, err := regexp.MatchString("^(?:"+pattern+")$", name); err != nil {
				return "", fmt.Errorf("allowlist.pattern: %w", err)
			} else if !ok {
				return "", fmt.Errorf("%s does not match the provider's allowlist.pattern", name)
			}
		}
		text, ok := os.LookupEnv(name)
		if !ok {
			return "", fmt.Errorf("the environment variable %s is not set", name)
		}
		return text, nil
	}
}

func checkAllowed(allowed []string, path string) error {
	if path == "" {
		return errors.New("this provider needs a path: ${alias:path:key}")
	}
	inside := func(root string) bool {
		rel, err := filepath.Rel(root, path)
		return err == nil && filepath.IsLocal(rel)
	}
	if len(allowed) > 0 && !slices.ContainsFunc(allowed, inside) {
		return fmt.Errorf("%s is outside the provider's allowed.paths", path)
	}
	return nil
}
