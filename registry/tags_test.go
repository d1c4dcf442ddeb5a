package registry

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func numbered(from, to int) (tags []string) {
	for i := from; i < to; i++ {
		tags = append(tags, fmt.Sprintf("1.%06d", i))
	}
	return tags
}

func writeTags(w http.ResponseWriter, tags ...string) {
	_ = json.NewEncoder(w).Encode(map[string][]string{"tags": tags})
}

func TestEveryChangeToAPagedListIsSeen(t *testing.T) {
	t.Parallel()
	f := newFixture(t, Config{}, Options{})
	f.SetPageSize(10)
	f.Push("app", numbered(0, 30)...)
	check := func(n int) *TagList {
		t.Helper()
		list := must(f.tags("app"))(t)
		if !slices.Equal(list.Tags, numbered(0, n)) {
			t.Fatalf("want %d tags, got %v", n, list.Tags)
		}
		return list
	}
	first := check(30)
	f.SetPageSize(7)
	for range 2 {
		if check(30) != first {
			t.Error("the same tags came back as another pointer")
		}
	}
	f.SetPageSize(10)
	check(30)
	f.Push("app", numbered(30, 31)...) // a page more, after pages that are the same
	check(31)
	f.Delete("app", numbered(30, 31)[0])
	check(30)
}

func TestLinks(t *testing.T) {
	t.Parallel()
	f := newFixture(t, Config{}, Options{})
	for name, link := range map[string]string{
		"Artifactory":  `</v2/app/tags/list?last=b>; rel="next"`,
		"Nexus":        `</repository/docker/v2/virtual/app/tags/list?last=b>; rel="next"`,
		"a proxy":      `<http://backend.invalid:5000/v2/virtual/app/tags/list?last=b>; rel=next`,
		"a query":      `<?last=b>; rel="next"`,
		"two links":    `<?last=>; rel="prev", <?last=b>; rel="next"`,
		"a cursor URL": `</v2/cursor/b>; rel="next"`,
	} {
		f.on("/v2/", func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.RequestURI() {
			case "/v2/":
			case "/v2/virtual/app/tags/list?n=1000":
				w.Header().Set("Link", link)
				writeTags(w, "b", "a", "not a tag")
			case "/v2/virtual/app/tags/list?last=b", "/v2/cursor/b":
				writeTags(w, "c", "b")
			default:
				writeTags(w, "another-repository")
			}
		})
		if list, err := f.tags("virtual/app"); err != nil || !slices.Equal(list.Tags, []string{"a", "b", "c"}) {
			t.Errorf("%s: got %v, %v", name, list, err)
		}
	}
}

func TestFullPageWithoutLink(t *testing.T) {
	t.Parallel()
	f := newFixture(t, Config{}, Options{})
	f.on("/tags/", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("last") && !strings.Contains(r.URL.Path, "unpaged") {
			writeTags(w, numbered(1000, 1005)...)
		} else {
			writeTags(w, numbered(0, 1000)...)
		}
	})
	for range 2 {
		if paged, unpaged := must(f.tags("paged"))(t), must(f.tags("unpaged"))(t); len(paged.Tags) != 1005 || len(unpaged.Tags) != 1000 {
			t.Errorf("got %d and %d tags", len(paged.Tags), len(unpaged.Tags))
		}
	}
}

func TestPartialListIsAnError(t *testing.T) {
	t.Parallel()
	f := newFixture(t, Config{}, Options{})
	for cause, serve := range map[string]func(w http.ResponseWriter, page int){
		"500":            func(w http.ResponseWriter, _ int) { w.WriteHeader(http.StatusInternalServerError) },
		"page 2":         func(w http.ResponseWriter, _ int) { w.WriteHeader(http.StatusNotFound) },
		"not a tag list": func(w http.ResponseWriter, _ int) { fmt.Fprint(w, "<html>Sign in</html>") },
		"is not a tag":   func(w http.ResponseWriter, _ int) { fmt.Fprint(w, `{"errors":[]}`) },
		"in a loop":      func(w http.ResponseWriter, _ int) { writeTags(w, "same") },
		"go round":       func(w http.ResponseWriter, _ int) { w.Header().Set("Link", "<?page=1>"); writeTags(w, "again") },
		"2500 pages":     func(w http.ResponseWriter, page int) { writeTags(w, strconv.Itoa(page)) },
		"250000 tags":    func(w http.ResponseWriter, _ int) { writeTags(w, slices.Repeat([]string{"a"}, maxTags)...) },
		"32 MiB":         func(w http.ResponseWriter, _ int) { _, _ = w.Write(make([]byte, maxPageBytes+1)) },
	} {
		f.on("/tags/", func(w http.ResponseWriter, r *http.Request) {
			page, _ := strconv.Atoi(r.URL.Query().Get("page"))
			w.Header().Set("Link", fmt.Sprintf(`<?page=%d>; rel="next"`, page+1))
			if page == 0 {
				writeTags(w, "first")
			} else {
				serve(w, page)
			}
		})
		list, err := f.tags("app")
		wantError(t, err, cause)
		if list != nil || errors.Is(err, ErrNotFound) {
			t.Errorf("%s: got %v, %v", cause, list, err)
		}
	}
}

func TestAnAnswerWithoutEndCostsOnlyItsLimit(t *testing.T) {
	const limit = 8 << 20
	read := func(body io.Reader) ([]byte, error) {
		return readBody(&http.Response{ContentLength: -1, Body: io.NopCloser(body)}, limit)
	}
	content := bytes.Repeat([]byte("1.2.3, "), limit/4)
	for _, size := range []int{0, 1 << 20, 1<<20 + 1, limit} {
		if got, err := read(bytes.NewReader(content[:size])); err != nil || !bytes.Equal(got, content[:size]) {
			t.Errorf("%d bytes: got %d, %v", size, len(got), err)
		}
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := read(bytes.NewReader(content))
	runtime.ReadMemStats(&after)
	wantError(t, err, "8 MiB")
	if spent := after.TotalAlloc - before.TotalAlloc; spent > 2*limit {
		t.Errorf("allocated %d bytes", spent)
	}
}
