package monitor

import (
	"embed"
	"io/fs"
	"net/http"
	"path"
	"strings"
)

// page has the page's files. Those in page/lib come from renew-libraries.sh.
//
//go:embed page
var page embed.FS

// contentTypes stands in for package mime, whose answers depend on the machine.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".txt":  "text/plain; charset=utf-8",
	".svg":  "image/svg+xml",
}

// addPage adds a route for each file of the page.
func addPage(routes map[string]route) error {
	return fs.WalkDir(page, "page", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		at := strings.TrimSuffix(strings.TrimPrefix(name, "page"), "index.html")
		routes[at] = route{method: http.MethodGet, serve: func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
			http.ServeFileFS(w, r, page, name)
		}}
		return nil
	})
}
