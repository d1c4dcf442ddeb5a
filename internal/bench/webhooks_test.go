//go:build bench

package bench

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/skeg-sh/skeg/internal/sandbox"
)

// fanOut is one push of an image that every workload runs.
func (r *rig) fanOut(*testing.T) heat {
	f := r.fleet
	return heat{f.namespace, thrice(everyone), func(t *testing.T, c *contender) {
		floor := f.arrange(t, shared)
		c.start(r.size)
		tag, start := f.release(f.nextMinor()), time.Now()
		c.Announce(shared.repo, tag)
		result := c.await(tag, r.size, start)
		c.recordBeside("Fan-out", result, floor)
		c.record("Fan-out: peak memory", c.peakMemory())
		c.recordRequests("Fan-out", start, result)
	}}
}

// votes is fanOut with an approval for each workload, given as soon as it is asked for.
func (r *rig) votes(*testing.T) heat {
	const voters = 8
	f := r.fleet
	return heat{f.namespace, thrice(everyone), func(t *testing.T, c *contender) {
		floor := f.arrange(t, gated)
		c.start(r.size)
		tag, start := f.release(f.nextMinor()), time.Now()
		c.Announce(gated.repo, tag)
		check(t, each(r.size, voters, func(i int) error {
			for time.Since(start) < c.limit {
				resp, err := c.Skeg.Vote("approve", fmt.Sprintf("deployment/%s/%s:%s", f.namespace, name(i), tag), "reviewer")
				if resp.Status != http.StatusNotFound {
					_, err = sandbox.Accepted(resp, err)
					return err
				}
				time.Sleep(20 * time.Millisecond)
			}
			return nil
		}))
		result := c.await(tag, r.size, start)
		c.recordBeside("Fan-out with votes", result, floor)
		c.recordRequests("Fan-out with votes", start, result)
	}}
}

// push is the median time from a webhook to the change of the one workload that it concerns.
func (r *rig) push(t *testing.T, figure string, latency time.Duration) heat {
	f := r.fleet
	f.ensure(t, apart)
	r.distance(t, latency)
	// A pause before each lets the last one's bookkeeping end.
	sample := func(limit time.Duration, change func(i int, tag string)) value {
		var times []value
		for begun := time.Now(); len(times) < min(samples, r.size) && time.Since(begun) < limit; {
			i, tag := len(times), f.nextMinor()
			r.registry.Push(name(i), tag)
			time.Sleep(pushPause)
			start := time.Now()
			change(i, tag)
			times = append(times, r.arrivals.await(tag, 1, start, limit))
		}
		return median(times)
	}
	floor := sample(patience, func(i int, tag string) { check(t, f.patch(t, i, tag)) })
	return heat{f.namespace, everyone, func(_ *testing.T, c *contender) {
		c.start(r.size)
		c.recordBeside(figure, sample(c.limit, func(i int, tag string) { c.Announce(name(i), tag) }), floor)
	}}
}

// pushPause keeps a peer that limits itself to a few requests a second below its limit.
const pushPause = 250 * time.Millisecond
