//go:build soak && linux

package soak

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/skeg-sh/skeg/internal/sandbox"
	"github.com/skeg-sh/skeg/internal/target"
)

// crowd is how many repositories misbehave at once, as all of a broken registry's would.
const crowd = 24

func TestLimitsOfRegistries(t *testing.T) {
	endless := func(w http.ResponseWriter, _ *http.Request) {
		for spaces, err := []byte(strings.Repeat(" ", 1<<16)), error(nil); err == nil; {
			_, err = w.Write(spaces)
		}
	}
	// Small values take many times their size once they are decoded.
	dense := func(head, item string, bytes int) http.HandlerFunc {
		body := head + strings.Repeat(item+",", bytes/(len(item)+1)-100) + item + "]}"
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) } // Skeg may hang up
	}
	for _, c := range []struct {
		name, path, reason string
		repositories       int
		answer             http.HandlerFunc
	}{
		{"tags", "/tags/", "limit of 250000 tags", crowd, pages(1000)},
		{"pages", "/tags/", "limit of 2500 pages", 1, pages(1)},
		{"endless page", "/tags/", "32 MiB", crowd, endless},
		{"dense page", "/tags/", "limit of 250000 tags", crowd, dense(`{"tags":[`, `"a"`, 32<<20)},
		{"endless manifest", "/manifests/", "4 MiB", crowd, endless},
		{"dense manifest", "/manifests/", "limit of 10000 entries", crowd, dense(`{"schemaVersion":2,"manifests":[`, `{}`, 4<<20)},
		{"endless configuration", "/blobs/", "8 MiB", crowd, endless},
	} {
		try(t, c.name, func(e trial) {
			e.Registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
				broken := strings.HasPrefix(r.URL.Path, "/v2/broken") && strings.Contains(r.URL.Path, c.path) && r.Method == http.MethodGet
				if broken {
					c.answer(w, r)
				}
				return broken
			})
			for i := range c.repositories {
				e.Registry.Push(fmt.Sprint("broken", i), firstTag, "1.1.0")
				e.Deploy(fmt.Sprint("broken", i), firstTag, sandbox.Settings("policy=minor", "trigger=poll"))
			}
			e.Start()
			for i := range c.repositories {
				e.wantReason(target.Deployment, fmt.Sprint("broken", i), c.reason)
			}
		})
	}
}

// pages is a tag list that never ends.
func pages(size int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		page, _ := strconv.Atoi(r.URL.Query().Get("page")) // the first has no number
		tags := make([]string, size)
		for i := range tags {
			tags[i] = fmt.Sprintf(`"0.%d.%d"`, page, i)
		}
		w.Header().Set("Link", fmt.Sprintf(`<%s?page=%d>; rel="next"`, r.URL.Path, page+1))
		fmt.Fprintf(w, `{"tags":[%s]}`, strings.Join(tags, ","))
	}
}
