//go:build bench

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/skeg-sh/skeg/internal/api"
	"github.com/skeg-sh/skeg/internal/target"
)

// How far away the registry is.
const (
	near = 20 * time.Millisecond
	far  = 100 * time.Millisecond
)

// firstPoll is the time from the start of the process until an update that waits for every workload is written.
func (r *rig) firstPoll(t *testing.T, figure string, l layout, latency time.Duration) heat {
	f := r.fleet
	r.distance(t, latency)
	who := pollers
	if latency < far { // from there, the registry's distance sets the time
		who = thrice(who)
	}
	return heat{f.namespace, who, func(t *testing.T, c *contender) {
		floor := f.arrange(t, l)
		tag, before := f.release(f.nextMinor()), r.registry.Counts().Requests
		start := c.launch()
		result := c.await(tag, r.size, start)
		c.recordBeside(figure, result, floor)
		if result.whole() {
			c.record(figure+": registry requests", amount(float64(r.registry.Counts().Requests-before), ""))
			c.record(figure+": peak memory", c.peakMemory())
		}
		c.recordRequests(figure, start, result)
	}}
}

// longList is a layout with every workload on one very long repository.
func (r *rig) longList() layout {
	long := layout{"nightly", polled.settings}
	r.registry.Push(long.repo, "0.0.0")
	r.fleet.alias(long.repo, "0.0.0", 50_000)
	return long
}

// explain asks for the verdict on each tag of a long list.
func (r *rig) explain(t *testing.T) heat {
	r.fleet.ensure(t, r.longList())
	return heat{r.fleet.namespace, skegOnly, func(_ *testing.T, c *contender) {
		c.start(r.size)
		c.record("API: one target, 50,000 tags", c.timeGet(c.firstTarget()))
	}}
}

// plan is measured against the same decisions made by the controller, in a dry run.
func (r *rig) plan(t *testing.T) heat {
	f := r.fleet
	f.ensure(t, polled)
	tag := f.release(f.nextMinor())
	r.distance(t, near)
	return heat{f.namespace, skegOnly, func(t *testing.T, c *contender) {
		start := time.Now()
		out, err := c.Command("plan", "-n", f.namespace)
		planned := took(time.Since(start))
		if err != nil || !strings.Contains(out, fmt.Sprint(r.size, " available")) {
			t.Fatalf("plan should have found %s for %d workloads: %v\n%s", tag, r.size, err, out[max(0, len(out)-2000):])
		}
		start = c.launch("DRY_RUN=true")
		c.Check(c.Skeg.Process.Await(c.Skeg.Ready))
		c.recordBeside("skeg plan", planned, until(r.size, start, c.limit, func() int {
			var list api.TargetList
			c.AdminGet("/v1/targets?limit=1", &list)
			return list.Counts[target.Available]
		}))
	}}
}

// idle is the cost of polls that find nothing, among workloads that are not tracked.
func (r *rig) idle(t *testing.T) heat {
	const interval, rounds = 10 * time.Second, 2
	f := r.fleet
	f.create(t, f.namespace, min(4*r.size, 4000), func(i int) string { return "other-" + name(i) }, "untracked", func(int) map[string]string { return nil })
	f.arrange(t, polled)
	return heat{f.namespace, pollers, func(_ *testing.T, c *contender) {
		lists := r.registry.Counts().TagPages
		start := c.launch("POLL_DEFAULTSCHEDULE=@every " + interval.String())
		// The first round also fetches tokens, and the polls then spread out.
		until(r.size, start, min(c.limit, interval), func() int { return r.registry.Counts().TagPages - lists })
		time.Sleep(interval)

		requests := len(c.APIRequests())
		before, cpu := r.registry.Counts(), c.cpu()
		time.Sleep(rounds * interval)
		after, due := r.registry.Counts(), float64(rounds*r.size)
		c.record("Idle: CPU", amount(100*(c.cpu()-cpu)/(rounds*interval).Seconds(), "% of a core"))
		c.record("Idle: peak memory", c.peakMemory())
		c.record("Idle: due polls made", amount(100*float64(after.TagPages-before.TagPages)/due, "%"))
		c.record("Idle: registry requests for a due poll", amount(float64(after.Requests-before.Requests)/due, ""))
		c.record("Idle: API server requests", amount(float64(len(c.APIRequests())-requests), ""))
	}}
}
