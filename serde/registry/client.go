package registry

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/internal/bridge/schemas"
	"github.com/freshet-go/freshet/internal/kafka/security"
)

// Client reaches one registry for any number of serdes. It is safe for concurrent use. It needs
// no closing: its connections end when idle.
type Client struct {
	clientOptions
	bridgedSchemas
	apis      []*sr.Client // one for each address
	preferred atomic.Int32 // index in apis
	secrets   []string     // to keep out of errors

	strategies   map[bool]Strategy // by whether it is for keys
	autoRegister bool
	useLatest    bool // for writing
	migrates     bool // Confluent's readers would go by the latest schema
	normalize    bool

	app  string                 // application.id, or ""
	used cache[[2]string, bool] // see appUses
}

// ClientOption changes a [Client].
type ClientOption struct{ apply func(*clientOptions) }

type clientOptions struct {
	retries   int
	wait      time.Duration
	timeout   time.Duration
	transport http.RoundTripper
}

// Retries sets how often a request is repeated in an outage, and about how long the first wait
// is. Each wait doubles, up to 5 s. The default is 5 times, from 200 ms.
func Retries(n int, wait time.Duration) ClientOption {
	return ClientOption{func(o *clientOptions) { o.retries, o.wait = n, wait }}
}

// Timeout bounds each request. The default is 10 s.
func Timeout(d time.Duration) ClientOption {
	return ClientOption{func(o *clientOptions) { o.timeout = d }}
}

// Transport sends the requests, in place of one made from the schema.registry.ssl settings. It
// can add OAuth tokens or other headers.
func Transport(t http.RoundTripper) ClientOption {
	return ClientOption{func(o *clientOptions) { o.transport = t }}
}

// New returns a client for the registry in cfg's schema.registry.url. It does not connect.
func New(cfg *config.Config, opts ...ClientOption) (*Client, error) {
	if cfg == nil {
		return nil, errors.New("registry.New needs settings")
	}
	view := cfg.Registry()
	addresses := view.List(config.SchemaRegistryURL)
	if len(addresses) == 0 {
		return nil, errors.New("schema.registry.url is not set")
	}
	strategies := map[string]Strategy{
		config.TopicNameStrategy:       TopicName,
		config.RecordNameStrategy:      RecordName,
		config.TopicRecordNameStrategy: TopicRecordName,
	}
	c := &Client{
		clientOptions: clientOptions{retries: 5, wait: 200 * time.Millisecond, timeout: 10 * time.Second},
		autoRegister:  view.Bool(config.AutoRegisterSchemas),
		useLatest:     view.Bool(config.UseLatestVersion) && !view.Bool(config.AutoRegisterSchemas),
		migrates:      view.Bool(config.UseLatestVersion),
		normalize:     view.Bool(config.NormalizeSchemas),
		strategies: map[bool]Strategy{
			true:  strategies[view.String(config.KeySubjectNameStrategy)],
			false: strategies[view.String(config.ValueSubjectNameStrategy)],
		},
	}
	c.bridgedSchemas = schemas.NewSource(c.avroSchema)
	c.app, c.used.limit = cfg.Streams().String(config.ApplicationID), maxIDs
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&c.clientOptions)
		}
	}
	if c.retries < 0 || c.wait < 0 || c.timeout <= 0 {
		return nil, errors.New("schema registry: Retries must not be negative, and Timeout must be positive")
	}
	web, err := c.httpClient(view)
	if err != nil {
		return nil, fmt.Errorf("schema registry: %w", err)
	}
	shared := append(c.credentials(view), sr.HTTPClient(web), sr.UserAgent("freshet"))
	for _, address := range addresses {
		u, err := url.Parse(address)
		if err != nil { // which would quote the password
			return nil, errors.New("schema.registry.url is not a list of URLs")
		}
		u.User = nil
		api, err := sr.NewClient(append(shared, sr.URLs(u.String()))...)
		if err != nil {
			return nil, fmt.Errorf("schema registry: %w", err)
		}
		c.apis = append(c.apis, api)
	}
	return c, nil
}

func (c *Client) httpClient(view config.View) (*http.Client, error) {
	transport := c.transport
	if transport == nil {
		secure, err := security.NewTLS(view, nil)
		if err != nil {
			return nil, err
		}
		transport = secure.Transport()
	}
	return &http.Client{
		Transport: limited{transport},
		Timeout:   c.timeout,
		// A redirect could take the credentials elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, nil
}

func (c *Client) credentials(view config.View) []sr.ClientOpt {
	if token := view.String(config.BearerAuthToken); token != "" {
		c.secrets = []string{token}
		return []sr.ClientOpt{sr.BearerToken(token)}
	}
	if info := view.String(config.BasicAuthUserInfo); info != "" {
		user, password, _ := strings.Cut(info, ":")
		c.secrets = []string{base64.StdEncoding.EncodeToString([]byte(user + ":" + password)), password}
		return []sr.ClientOpt{sr.BasicAuth(user, password)}
	}
	return nil
}
