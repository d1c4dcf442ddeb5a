package git

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider"
	"github.com/skeg-sh/skeg/provider/git/locate"
	"github.com/skeg-sh/skeg/provider/git/owner"
	"github.com/skeg-sh/skeg/provider/git/remote"
)

// censusWidth bounds the reads of owners for one census.
const censusWidth = 8

// census says where in one commit the live slots of a repository or a tag get their versions.
type census struct {
	readers readers
	// unread have files that could not be read.
	unread []reader
	// unplaced have no owner and no gitRepository.
	unplaced map[home][]occupant
}

type censusKey struct {
	files         *remote.Snapshot
	branch, image string
}

type reader struct {
	occupant
	locate.Reading
}

// readers lists the slots that an edit of each spot might move.
type readers map[locate.Spot][]occupant

func (all readers) add(r reader) {
	for _, spot := range r.Spots {
		if known := all[spot]; len(known) == 0 || known[len(known)-1] != r.occupant {
			all[spot] = append(known, r.occupant)
		}
	}
}

// home is a target's namespace and, if it has one, its release.
type home struct {
	namespace string
	release   target.ID
}

func homeOf(t *target.Target) home { return home{t.ID.Namespace(), t.Owner} }

// finding is where one slot gets its version, or its home if nothing says which files those are.
type finding struct {
	readers  []reader
	unplaced *home
}

func (w *Writer) census(ctx context.Context, r *route, at checkout, image string) (*census, error) {
	live, err := w.fleet.running(ctx, image)
	if err != nil || len(live) == 0 {
		return &census{}, err
	}
	return w.censuses.Get(ctx, censusKey{at.files, at.branch, image}, func(ctx context.Context) (*census, error) {
		findings, err := w.findAll(ctx, r.at, at, live)
		c := &census{readers: readers{}, unplaced: map[home][]occupant{}}
		for i, found := range findings {
			for _, reader := range found.readers {
				if c.readers.add(reader); reader.Unread != nil {
					c.unread = append(c.unread, reader)
				}
			}
			if found.unplaced != nil {
				c.unplaced[*found.unplaced] = append(c.unplaced[*found.unplaced], live[i])
			}
		}
		return c, err
	})
}

func (w *Writer) findAll(ctx context.Context, in address, at checkout, live []occupant) ([]finding, error) {
	credentials, err := w.keyring.load()
	if err != nil {
		return nil, err
	}
	// A slot is in the census of its repository and in that of its tag.
	known, err := w.findings.Get(ctx, censusKey{files: at.files, branch: at.branch}, func(context.Context) (*sync.Map, error) { return &sync.Map{}, nil })
	if err != nil {
		return nil, err
	}
	findings := make([]finding, len(live))
	var group errgroup.Group
	for first := range min(censusWidth, len(live)) {
		group.Go(func() (err error) {
			for i := first; i < len(live); i += censusWidth {
				if found, ok := known.Load(live[i]); ok {
					findings[i] = found.(finding)
				} else if findings[i], err = w.find(ctx, credentials, in, at, live[i]); err != nil {
					return err
				} else {
					known.Store(live[i], findings[i])
				}
			}
			return nil
		})
	}
	return findings, group.Wait()
}

func (w *Writer) find(ctx context.Context, credentials []*credential, in address, at checkout, o occupant) (found finding, err error) {
	t := w.fleet.get(o.id)
	if t == nil {
		return finding{}, nil
	}
	sources, err := w.sources(ctx, t)
	if _, blocked := errors.AsType[*provider.BlockedError](err); blocked {
		return finding{unplaced: new(homeOf(t))}, nil
	}
	for _, source := range sources {
		if source, ok := w.placed(t, source, credentials, in); ok && cmp.Or(source.Branch, at.defaultBranch) == at.branch {
			found.readers = append(found.readers, w.reads(at, source, t, o))
		}
	}
	return found, err
}

type besideKey struct {
	*census
	home
	chosen, key string
}

// beside is for a target with no controller to ask. What stands beside it is taken to come from the same files.
func (w *Writer) beside(ctx context.Context, r *route, at checkout, c *census) (readers, error) {
	here := homeOf(r.change.Target)
	if r.source.Owner != "" || len(c.unplaced[here]) == 0 {
		return nil, nil
	}
	return w.besides.Get(ctx, besideKey{c, here, r.source.Chosen, r.source.Key}, func(context.Context) (readers, error) {
		all := readers{}
		for _, o := range c.unplaced[here] {
			if t := w.fleet.get(o.id); t != nil {
				all.add(w.reads(at, r.source, t, o))
			}
		}
		return all, nil
	})
}

// placed returns a neighbour's source if it is in the repository. Its own settings count only where
// a credential lets it write, or anyone could hold up another namespace by pointing at its files.
func (w *Writer) placed(t *target.Target, source owner.Source, credentials []*credential, in address) (owner.Source, bool) {
	if routes, err := w.routesFrom(route{source: source, change: provider.Change{Target: t}}, credentials); err == nil {
		return routes[0].source, routes[0].at.same(in)
	}
	at, err := override(&source, settings.Git{})
	return source, err == nil && at.same(in)
}

func (w *Writer) reads(at checkout, source owner.Source, t *target.Target, o occupant) reader {
	slot, _ := t.Slot(o.slot)
	r := route{change: provider.Change{Target: t}, images: w.imagesOf(t)}
	request, err := r.request(target.Move{Slot: o.slot, From: slot.Ref})
	if err != nil || slot.Ref.Repository == "" {
		return reader{occupant: o}
	}
	return reader{o, at.index.Reads(source.Source, request)}
}
