package git

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider"
	"github.com/skeg-sh/skeg/provider/git/internal/memo"
)

// fleet is the live targets, any of which may share a line in Git with another.
type fleet struct {
	targets sync.Map // target.ID to *target.Target
	size    atomic.Int64
	byImage memo.Memo[struct{}, map[string][]occupant]
}

// occupant is one slot of a live target.
type occupant struct {
	id   target.ID
	slot string
}

// Watch returns a source that shows the Writer its targets too.
func (w *Writer) Watch(source provider.Source) provider.Source {
	if w.keyring.file == "" {
		return source
	}
	return tap{Source: source, fleet: &w.fleet}
}

type tap struct {
	provider.Source
	provider.Sink
	fleet *fleet
}

func (t tap) Run(ctx context.Context, sink provider.Sink, synced func()) {
	t.Sink = sink
	t.Source.Run(ctx, t, synced)
}

func (t tap) Set(next *target.Target) {
	if _, known := t.fleet.targets.Swap(next.ID, next); !known {
		t.fleet.size.Add(1)
	}
	t.Sink.Set(next)
}

func (t tap) Delete(id target.ID) {
	if _, known := t.fleet.targets.LoadAndDelete(id); known {
		t.fleet.size.Add(-1)
	}
	t.Sink.Delete(id)
}

func (f *fleet) get(id target.ID) *target.Target {
	stored, _ := f.targets.Load(id)
	t, _ := stored.(*target.Target)
	return t
}

// running lists the slots that run a repository, or a tag written as ":1.0", and have a say in how they move.
func (f *fleet) running(ctx context.Context, image string) ([]occupant, error) {
	all, err := f.byImage.Get(ctx, struct{}{}, func(context.Context) (map[string][]occupant, error) {
		all := map[string][]occupant{}
		for _, stored := range f.targets.Range {
			t := stored.(*target.Target)
			if release := f.get(t.Owner); !hasSay(t) || release != nil && release.Settings.Managed {
				continue
			}
			for _, slot := range t.Slots {
				for _, image := range []string{string(slot.Ref.Repository), ":" + slot.Ref.Version()} {
					all[image] = append(all[image], occupant{t.ID, slot.Key()})
				}
			}
		}
		return all, nil
	})
	return all[image], err
}
