package registry

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skeg-sh/skeg/internal/sandbox/fakeregistry"
)

func TestIndexBuildTimeAndSource(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t, Config{}, Options{}), t.Context()
	built := time.Date(2026, 3, 7, 9, 15, 0, 0, time.UTC)
	source := func(url string) map[string]string {
		return map[string]string{"org.opencontainers.image.source": url, "org.opencontainers.image.revision": "abc"}
	}
	digest := f.PushImage("app", "1", fakeregistry.Image{
		Built: built, Platforms: []string{"unknown/unknown", "linux/arm/v6", "linux/arm/v7", "linux/amd64"},
		Labels: source("base"), Annotations: source("app"),
	})
	q := f.query("app")
	image := must(f.client.Image(ctx, q, "1"))(t)
	if image.Digest != digest || len(image.Children) != 3 || !slices.Equal(image.Platforms, []Platform{{"linux", "arm"}, {"linux", "amd64"}}) {
		t.Errorf("got %+v", image)
	}
	if got := must(f.client.Built(ctx, q, digest))(t); !got.Equal(built) {
		t.Errorf("built at %s", got)
	}
	if url, revision, err := f.client.Source(ctx, q, digest); url != "app" || revision != "abc" || err != nil {
		t.Errorf("source %q, %q, %v", url, revision, err)
	}

	digest = f.PushImage("app", "2", fakeregistry.Image{Built: time.Unix(1, 0), Platforms: []string{"linux/arm64"}, Labels: source("labelled")})
	if image := must(f.client.Image(ctx, q, "2"))(t); !slices.Equal(image.Platforms, []Platform{{"linux", "arm64"}}) || image.Children != nil {
		t.Errorf("got %+v", image)
	}
	if url, _, _ := f.client.Source(ctx, q, digest); url != "labelled" || !must(f.client.Built(ctx, q, digest))(t).IsZero() {
		t.Errorf("source %q, or 1970 counted as a build time", url)
	}
}

const chart = `{"schemaVersion":2,"config":{"mediaType":"application/vnd.cncf.helm.config.v1+json"}}`

func TestDigestWithoutAUsefulHead(t *testing.T) {
	t.Parallel()
	f := newFixture(t, Config{}, Options{})
	for _, status := range []int{http.StatusOK, http.StatusMethodNotAllowed} {
		f.on("/manifests/", func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodHead {
				w.WriteHeader(status)
			} else {
				fmt.Fprint(w, chart)
			}
		})
		q := f.query("app")
		digest := must(f.client.Digest(t.Context(), q, "1"))(t)
		if image := must(f.client.Image(t.Context(), q, "1"))(t); digest != digestOf([]byte(chart), "") || image.Artifact != "application/vnd.cncf.helm.config.v1+json" {
			t.Errorf("HEAD gives %d: got %s, %+v", status, digest, image)
		}
	}
}

func TestContentMustBeWhatItsDigestSays(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t, Config{}, Options{}), t.Context()
	digest := f.Push("app", "1", "2", "3")
	f.on("/blobs/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"os":"plan9"}`) })
	_, err := f.client.Image(ctx, f.query("app"), "1")
	wantError(t, err, "does not match its digest")

	f.on("/manifests/", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Docker-Content-Digest", digest)
		switch path.Base(r.URL.Path) {
		case "old":
			fmt.Fprint(w, `{"schemaVersion":1}`)
		case "huge":
			_, _ = w.Write(make([]byte, maxManifestBytes+1))
		default:
			fmt.Fprint(w, chart)
		}
	})
	for ref, cause := range map[string]string{
		"2": "does not match", digest: "does not match", "old": "not an OCI or Docker v2", "huge": "4 MiB", "../../other/manifests/1": "not a valid tag",
	} {
		_, err := f.client.Image(ctx, f.query("app"), ref)
		wantError(t, err, cause)
	}
}

func TestLimitsOnContent(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t, Config{}, Options{}), t.Context()
	digest := f.Push("app", "1")
	f.on("/blobs/", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, maxBlobBytes+1)) })
	_, err := f.client.Built(ctx, f.query("app"), digest)
	wantError(t, err, "8 MiB")

	f.on("/referrers/", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"manifests":[%s{}]}`, strings.Repeat("{},", maxEntries))
	})
	_, err = f.client.Referrers(ctx, f.query("app"), digest)
	wantError(t, err, "10000 entries")

	indexes, nested := map[string]string{}, []string{f.Push("nested", "1")}
	for depth := range maxIndexDepth {
		index := fmt.Sprintf(`{"schemaVersion":2,"manifests":[{"digest":%q}]}`, nested[depth])
		nested = append(nested, digestOf([]byte(index), ""))
		indexes[nested[depth+1]] = index
	}
	f.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		index, ok := indexes[path.Base(r.URL.Path)]
		if ok {
			fmt.Fprint(w, index)
		}
		return ok
	})
	if must(f.client.Built(ctx, f.query("nested"), nested[3]))(t).IsZero() {
		t.Error("three indexes hid the build time")
	}
	_, err = f.client.Built(ctx, f.query("nested"), nested[4])
	wantError(t, err, "more than 3 deep")
}
