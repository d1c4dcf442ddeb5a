package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/errgroup"

	"github.com/skeg-sh/skeg/internal/gate"
	"github.com/skeg-sh/skeg/internal/policy"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/registry"
)

const (
	// maxOptions bounds the candidates that gates may pass over for one slot.
	maxOptions = 1000
	// maxByBuild bounds the tags ordered by build time, each of which costs reads.
	maxByBuild = 2000
	// buildTimeLife is how long a tag is taken not to have been pushed again.
	buildTimeLife = time.Hour
	buildReaders  = 16
	// A list this long is worth ranking once for all the targets that would rank it alike.
	sharedFrom     = 500
	sharedRankings = 64
)

type rankKey struct {
	list            *registry.TagList
	policy, running string
}

// rankings shares the ranking of long lists.
type rankings struct {
	cache *lru.Cache[rankKey, func() policy.Ranking]
}

func newRankings() *rankings {
	cache, _ := lru.New[rankKey, func() policy.Ranking](sharedRankings) // fails only for a size below 1
	return &rankings{cache}
}

func (r *rankings) rank(key rankKey, p *policy.Policy) policy.Ranking {
	rank := func() policy.Ranking {
		ranking := p.Rank(key.running, key.list.Tags, nil)
		if !ranking.ByBuild && len(ranking.Tags) > maxOptions {
			ranking.Tags = slices.Clone(ranking.Tags[:maxOptions])
		}
		return ranking
	}
	if len(key.list.Tags) < sharedFrom {
		return rank()
	}
	once := sync.OnceValue(rank)
	if earlier, found, _ := r.cache.PeekOrAdd(key, once); found {
		return earlier()
	}
	return once()
}

// rank orders the polled tags and the pushed ones that are higher than the running one.
func (c *choice) rank(ctx context.Context, higher []string) (tags []string, byBuild bool, err error) {
	var ranking policy.Ranking
	switch {
	case c.policy.Follows(c.running):
	case c.rec.list != nil:
		c.offered = c.rec.list.Tags
		if key := (rankKey{c.rec.list, c.policy.Key(), c.running}); key != c.rec.ranked {
			c.rec.ranked, c.rec.ranking = key, c.rankings.rank(key, c.policy)
		}
		ranking = c.rec.ranking
	case len(c.rec.Listed) > 0:
		c.offered = c.rec.Listed
		ranking = c.policy.Rank(c.running, c.rec.Listed, nil)
	}
	if ranking.ByBuild {
		if ranking.Tags, err = c.orderByBuild(ctx, ranking.Tags); err != nil {
			return nil, false, err
		}
	}
	if c.rec.list != nil {
		c.keepListed(ranking.Tags)
	}
	if len(higher) == 0 || len(ranking.Tags) > 0 && ranking.ByBuild {
		return ranking.Tags, ranking.ByBuild, nil
	}
	all := slices.Concat(ranking.Tags, higher)
	slices.Sort(all)
	all = slices.Compact(all)
	if merged := c.policy.Rank(c.running, all, c.known); !merged.ByBuild {
		return c.keepPushed(merged.Tags, higher), false, nil
	}
	return c.keepPushed(nil, higher), false, nil
}

// keepListed stores the part of a poll's ranking that should stay on offer after a restart.
func (c *choice) keepListed(ranked []string) {
	listed := slices.Clip(ranked[:min(len(ranked), maxListed)])
	if rest := ranked[len(listed):]; len(rest) > 0 {
		for _, tag := range c.keeperTags(c.d.target.ID, gate.Keeper.Awaited) {
			if slices.Contains(rest, tag) {
				listed = append(listed, tag)
			}
		}
	}
	if !slices.Equal(listed, c.rec.Listed) {
		c.rec.Listed, c.d.learnt = listed, true
	}
}

// keepPushed adds the pushed tags that a ranking left out. A poll may prefer others to
// them, but those others may be a stranger's invention.
func (c *choice) keepPushed(ranked, higher []string) []string {
	left := slices.DeleteFunc(slices.Clone(higher), func(tag string) bool { return slices.Contains(ranked, tag) })
	slices.SortStableFunc(left, func(a, b string) int { order, _ := c.policy.Compare(b, a); return order })
	return append(ranked, left...)
}

type buildTime struct {
	digest   string
	at, read time.Time
}

// orderByBuild returns the tags that were built after the running one, newest first.
// If build times cannot tell, it says so in the choice and returns none.
func (c *choice) orderByBuild(ctx context.Context, tags []string) ([]string, error) {
	hold := func(why string) ([]string, error) {
		c.state, c.gate, c.tell = target.Held, "order", true
		c.reason = "polling cannot choose, as only build times order these tags: " + why
		return nil, nil
	}
	if len(tags) == 0 {
		return nil, nil
	}
	if len(tags) > maxByBuild {
		return hold(fmt.Sprintf("there are %d, and the limit is %d; narrow them with filter, or order them with extract", len(tags), maxByBuild))
	}
	if err := c.readBuildTimes(ctx, tags); err != nil {
		return nil, err
	}
	running, gone, err := c.runningBuilt(ctx)
	if err != nil {
		return nil, err
	}
	// Several tags of one image would look like a tie.
	c.lost = map[string]string{}
	built, named := map[string]time.Time{}, map[string]string{running.digest: c.running}
	for _, tag := range tags {
		b := c.rec.built[tag]
		if other, alias := named[b.digest]; alias {
			c.lost[tag] = "the same image as " + other
			continue
		}
		built[tag], named[b.digest], c.lost[tag] = b.at, tag, "not built after "+c.running
	}
	ordered, err := policy.ByBuild(running.at, gone, built)
	if err != nil {
		for tag := range built {
			c.lost[tag] = err.Error()
		}
		return hold(err.Error())
	}
	for _, tag := range ordered {
		delete(c.lost, tag)
	}
	return ordered, nil
}

func (c *choice) readBuildTimes(ctx context.Context, tags []string) error {
	times := make([]buildTime, len(tags))
	var group errgroup.Group
	group.SetLimit(buildReaders)
	for i, tag := range tags {
		known := c.rec.built[tag]
		if p := c.rec.push(tag); c.d.now.Sub(known.read) < buildTimeLife && (p == nil || p.At.Before(known.read)) {
			times[i] = known
			continue
		}
		group.Go(func() (err error) {
			if times[i], err = c.built(ctx, tag, ""); err != nil {
				return fmt.Errorf("reading the build time of %s: %w", tag, err)
			}
			return nil
		})
	}
	// What was read is kept even after an error, so that a rate limit does not mean starting over.
	err := group.Wait()
	c.rec.built = make(map[string]buildTime, len(tags))
	for i, tag := range tags {
		c.rec.built[tag] = times[i]
	}
	return err
}

// built reads the build time of a digest or, if that is unknown, of a tag.
func (c *choice) built(ctx context.Context, tag, digest string) (buildTime, error) {
	q := c.query(latest(c.rec.polledAt, c.d.now.Add(-buildTimeLife)))
	if p := c.rec.push(tag); p != nil {
		q.Since = latest(q.Since, p.At)
	}
	var err error
	if digest == "" {
		if digest, err = c.Registry.Digest(ctx, q, tag); err != nil {
			return buildTime{}, err
		}
	}
	at, err := c.Registry.Built(ctx, q, digest)
	if err != nil {
		return buildTime{}, err
	}
	return buildTime{digest: digest, at: at, read: c.d.now}, nil
}

// runningBuilt is the build time of the running image, unless the registry no longer has it.
func (c *choice) runningBuilt(ctx context.Context) (b buildTime, gone bool, err error) {
	memo := &c.rec.running
	if memo.tag != c.running || c.d.now.Sub(memo.read) >= buildTimeLife || c.fromDigest != "" && c.fromDigest != memo.digest {
		b, err := c.built(ctx, c.running, c.fromDigest)
		if known := c.rec.Built; errors.Is(err, registry.ErrNotFound) && known.Tag == c.running && cmp.Or(c.fromDigest, known.Digest) == known.Digest {
			b, err = buildTime{digest: known.Digest, at: known.At, read: c.d.now}, nil
		} else if err == nil && (known.Tag != c.running || known.Digest != b.digest) {
			c.rec.Built, c.d.learnt = sighting{Tag: c.running, Digest: b.digest, At: b.at}, true
		}
		if errors.Is(err, registry.ErrNotFound) {
			b, memo.gone = buildTime{digest: c.fromDigest, read: c.d.now}, true
		} else if memo.gone = false; err != nil {
			return buildTime{}, false, err
		}
		memo.tag, memo.buildTime = c.running, b
	}
	return memo.buildTime, memo.gone, nil
}

// runningBuild remembers runningBuilt's answer, so that an idle poll stays one request.
type runningBuild struct {
	buildTime
	tag  string
	gone bool
}
