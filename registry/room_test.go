package registry

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

func TestLargePageIsReadOnceAPollAndGivesItsRoomBack(t *testing.T) {
	t.Parallel()
	f := newFixture(t, Config{}, Options{})
	var requests atomic.Int64
	f.on("/tags/", func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		_, _ = io.WriteString(w, `{"tags":["a"]}`+strings.Repeat(" ", freeRoom)) // the first read hangs up
	})
	const polls = 2 * hostRoom / (4 * freeRoom)
	for range polls {
		if list := must(f.tags("app"))(t); !slices.Equal(list.Tags, []string{"a"}) {
			t.Fatalf("got %v", list.Tags)
		}
	}
	if got := requests.Load(); got != polls+1 {
		t.Errorf("%d polls took %d requests", polls, got)
	}
}

func TestEntriesAreCountedBeforeTheyAreDecoded(t *testing.T) {
	t.Parallel()
	for count, want := range map[int]error{maxEntries: nil, maxEntries + 1: errTooManyEntries} {
		var list descriptors
		if err := list.UnmarshalJSON([]byte("[" + strings.Repeat("{},", count-1) + "{}]")); !errors.Is(err, want) || (len(list) == count) != (want == nil) {
			t.Errorf("%d entries gave %d and %v", count, len(list), err)
		}
	}
}
