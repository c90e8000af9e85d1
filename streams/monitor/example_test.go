package monitor_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/freshet-go/freshet/config"
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/streams/monitor"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func countingApp() (*streams.App, streams.Store[string, int64]) {
	b := streams.NewBuilder()
	counts := streams.From(b, serde.NewTopic("words", serde.String(), serde.String())).GroupByKey().Count("counts").Store()
	cfg := must(config.New(config.Map{
		config.ApplicationID: "words", config.BootstrapServers: "localhost:9092", config.ApplicationServer: "localhost:8080",
	}))
	return must(streams.New(must(b.Build()), cfg)), counts
}

func ExampleNew() {
	app, _ := countingApp()
	m := must(monitor.New(app))
	for _, path := range []string{"/healthz", "/readyz"} {
		w := httptest.NewRecorder()
		m.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		fmt.Print(path, " ", w.Code, " ", w.Body)
	}
	// Output:
	// /healthz 200 created
	// /readyz 503 created
}

// Each instance serves the monitor beside a route of its own, which answers for every word.
func Example() {
	app, counts := countingApp()

	m := must(monitor.New(app, monitor.Token(os.Getenv("MONITOR_TOKEN")), monitor.Prefix("/freshet")))
	mux := http.NewServeMux()
	mux.Handle("/freshet/", m)

	query := counts.Query(app)
	mux.HandleFunc("GET /counts/{word}", func(w http.ResponseWriter, r *http.Request) {
		switch n, _, err := query.Get(r.Context(), r.PathValue("word")); {
		case errors.Is(err, streams.ErrUnavailable):
			http.Error(w, "try again", http.StatusServiceUnavailable)
		case err != nil:
			http.Error(w, "the query failed", http.StatusInternalServerError)
		default:
			fmt.Fprintln(w, n)
		}
	})

	go func() { panic(http.ListenAndServe("localhost:8080", mux)) }()
	fmt.Println(app.Run(context.Background()))
}
