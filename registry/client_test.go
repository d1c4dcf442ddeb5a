package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
)

func TestRequestBudget(t *testing.T) {
	t.Parallel()
	f, ctx := newFixture(t, Config{}, Options{Metrics: prometheus.NewRegistry()}), t.Context()
	f.Push("first", "1")
	digest := f.Push("app", "1.0.0", "1.1.0")
	f.costs(3, "a new host", func() { must(f.tags("first"))(t) })

	q := f.query("app")
	var list *TagList
	f.costs(4, "1,000 callers on a new repository", func() {
		each(1000, func(int) {
			_, listErr := f.client.Tags(ctx, q)
			if _, err := f.client.Image(ctx, q, "1.1.0"); err != nil || listErr != nil {
				t.Error(listErr, err)
			}
		})
	})
	f.costs(0, "asking again", func() {
		list = must(f.client.Tags(ctx, q))(t)
		if must(f.client.Digest(ctx, q, "1.1.0"))(t) != digest || must(f.client.Image(ctx, q, digest))(t).Digest != digest ||
			must(f.client.Built(ctx, q, digest))(t).IsZero() {
			t.Error("the image is not the one pushed")
		}
	})
	f.costs(1, "a warm poll", func() {
		if must(f.tags("app"))(t) != list {
			t.Error("an unchanged list came back as another pointer")
		}
	})
	f.costs(1, "a fresh look at a known tag", func() { must(f.client.Image(ctx, f.query("app"), "1.1.0"))(t) })
	if pulls := f.Counts().ManifestGets; pulls != 1 {
		t.Errorf("spent %d pulls", pulls)
	}

	moved := f.Push("app", "1.2.0", "1.1.0")
	if got := must(f.tags("app"))(t).Tags; !slices.Equal(got, []string{"1.0.0", "1.1.0", "1.2.0"}) || len(list.Tags) != 2 {
		t.Errorf("after a push: %v, and the old list is %v", got, list.Tags)
	}
	if got := must(f.client.Image(ctx, f.query("app"), "1.1.0"))(t).Digest; got != moved {
		t.Errorf("the moved tag is %s", got)
	}
	if scans := testutil.ToFloat64(f.client.scans.WithLabelValues(f.Host, f.Name("app"))); scans != 5 {
		t.Errorf("registries_scanned_total is %v", scans)
	}
	if hosts := f.client.Hosts(); len(hosts) != 1 || hosts[0].Requests != int64(f.Counts().Requests) || hosts[0].LastAnswer.IsZero() {
		t.Errorf("hosts: %+v", hosts)
	}
}

func TestMissingIsNotFoundAndFailureIsNot(t *testing.T) {
	t.Parallel()
	f := newFixture(t, Config{}, Options{})
	f.Push("app", "1")
	_, noRepository := f.tags("other")
	_, noTag := f.client.Image(t.Context(), f.query("app"), "2")
	_, noHead := f.client.Digest(t.Context(), f.query("app"), "2")
	for _, err := range []error{noRepository, noTag, noHead} {
		if !errors.Is(err, ErrNotFound) {
			t.Errorf("got %v", err)
		}
	}
	for i, c := range []struct {
		path   string
		status int
	}{{"/token", 404}, {"/token", 500}, {"/manifests/", 503}, {"/blobs/", 404}} {
		repo := fmt.Sprint("app", i)
		f.Push(repo, "1")
		f.on(c.path, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(c.status) })
		if _, err := f.client.Image(t.Context(), f.query(repo), "1"); err == nil || errors.Is(err, ErrNotFound) || errors.Is(err, ErrDenied) {
			t.Errorf("%+v: got %v", c, err)
		}
		f.Intercept(nil)
		must(f.client.Image(t.Context(), f.query(repo), "1"))(t)
	}
}

func TestSharedReadOutlivesItsCallerAndFailureIsBrief(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s shared[int]
		var reads atomic.Int64
		read := func(ctx context.Context, _ int) (int, error) {
			time.Sleep(time.Second)
			if reads.Add(1) == 1 {
				return 0, errors.New("first")
			}
			return 7, ctx.Err()
		}
		since := time.Now()
		for range 2 {
			_, err := s.get(t.Context(), since, read)
			wantError(t, err, "first")
		}
		time.Sleep(2 * failureLife)
		impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err := s.get(impatient, since, read)
		wantError(t, err, "deadline")
		if got, err := s.get(t.Context(), since, read); got != 7 || err != nil || reads.Load() != 2 {
			t.Errorf("got %d, %v after %d reads", got, err, reads.Load())
		}
	})
}

func TestAReadThatNeverEndsIsCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s shared[int]
		began := time.Now()
		_, err := s.get(t.Context(), began, func(ctx context.Context, _ int) (int, error) { <-ctx.Done(); return 0, ctx.Err() })
		if wantError(t, err, "deadline"); time.Since(began) != 5*time.Minute {
			t.Errorf("it took %v", time.Since(began))
		}
	})
}

func TestCacheIsBoundedAndExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCache[int, int]()
		for i := range cacheSize + 10 {
			*c.at(i, nil) = i
		}
		if n := len(c.values()); n != cacheSize {
			t.Errorf("holds %d", n)
		}
		for range 3 {
			time.Sleep(cacheIdle / 2)
			c.at(100, nil)
		}
		if left := c.values(); len(left) != 1 || *left[0] != 100 {
			t.Errorf("%d are left", len(left))
		}
	})
}

func BenchmarkWarmPoll(b *testing.B) {
	f := newFixture(b, Config{}, Options{})
	for i := range 51 {
		f.Push("app", fmt.Sprint("0.9.", i))
	}
	for b.Loop() {
		must(f.tags("app"))(b)
	}
}
