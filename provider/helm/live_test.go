package helm

import (
	"testing"

	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider"
)

func TestWhichImageSetByHandStands(t *testing.T) {
	t.Parallel()
	p := testProvider()
	release := p.describe(contentsOf(p, install(nil, ""))).target
	for _, c := range []struct {
		live       string
		undo, want bool
	}{
		{live: repo + ":2.0.0", want: true},
		{live: "example.test/debug:1.0.5", want: true},
		{live: repo + ":1.0.5"},
		{live: repo + ":1.0.5", undo: true, want: true},
		{live: repo + ":1.1.0", undo: true},
		{live: "mirror.test/app:1.1.0@" + newDigest, undo: true},
	} {
		move := target.Move{Slot: "image.repository", From: ref(repo + ":1.0.0"), To: ref(repo + ":1.1.0")}
		if c.undo {
			move = move.Reverse()
		}
		change := provider.Change{Target: release, Moves: []target.Move{move}, Undo: c.undo}
		if got := stands(change, ref(c.live), imageChange{move.From, move.To}); got != c.want {
			t.Errorf("%+v: stands is %v", c, got)
		}
	}
}
