package journal

import (
	"slices"
	"sort"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/skeg-sh/skeg/internal/target"
)

// Query selects entries. A zero field selects all.
type Query struct {
	Target target.ID
	// Search is a part of the target's id.
	Search string
	// Namespaces, unless nil, holds the only ones to look in.
	Namespaces map[string]bool
	// Kinds and Actions, unless nil, hold the only ones that match.
	Kinds   []target.Kind
	Actions []Action
	// Or adds entries of further actions, whatever their target's kind.
	Or []Action
	// Actor is who was logged in or who a vote counts as, in any letter case.
	Actor string
	// Since and Until bound the time, Until exclusively. An entry that was stored
	// after a later one counts as being of that time.
	Since, Until time.Time

	// Before is a Page's Next. Unlike an offset, it holds its place while entries arrive.
	Before        uint64
	Offset, Limit int
}

// Page is some of the entries that match, newest first.
type Page struct {
	Entries []Entry
	// Total counts all that match, on every page.
	Total int
	// Next is the Before of the following page, or zero on the last.
	Next uint64
}

// Find returns one page. Its cost does not grow with the journal or the offset.
func (j *Journal) Find(q Query) (page Page, err error) {
	err = j.indexed(func(tx *bolt.Tx, x *index) error {
		low, high := x.position(q.Since, 0), x.position(q.Until, len(x.times))
		matches := x.match(q).within(low, high)
		page.Total = matches.from(0)
		if q.Before > 0 {
			matches = matches.within(0, uint32(min(max(q.Before, x.first)-x.first, uint64(high))))
		}
		// skipping is the lowest position with no more than n matches at or above it.
		skipping := func(n int) uint32 {
			return uint32(sort.Search(int(high), func(p int) bool { return matches.from(uint32(p)) <= n }))
		}
		offset := min(q.Offset, page.Total)
		end := page.Total
		if q.Limit > 0 {
			end = offset + min(q.Limit, page.Total)
		}
		positions := slices.Concat(matches.within(skipping(end), skipping(offset))...)
		slices.Sort(positions)
		page.Entries = make([]Entry, 0, len(positions))
		entries := tx.Bucket([]byte(entriesBucket))
		for _, position := range slices.Backward(positions) {
			key := seqKey(x.first + uint64(position))
			e, err := decode(key, entries.Get(key))
			if err != nil {
				return err
			}
			page.Entries = append(page.Entries, e)
		}
		if end < matches.from(0) {
			page.Next = x.first + uint64(positions[0])
		}
		return nil
	})
	return page, err
}

// position is that of the first entry at or after a time.
func (x *index) position(t time.Time, ifZero int) uint32 {
	if t.IsZero() {
		return uint32(ifZero)
	}
	return uint32(sort.Search(len(x.times), func(i int) bool { return !time.Unix(0, x.times[i]).Before(t) }))
}

func (x *index) match(q Query) (matches union) {
	person, search := strings.ToLower(q.Actor), strings.ToLower(q.Search)
	take := func(place string, ofKind bool) {
		for _, list := range x.lists[scope{place, person}] {
			if ofKind && (q.Actions == nil || slices.Contains(q.Actions, list.action)) || slices.Contains(q.Or, list.action) {
				matches = append(matches, list.positions)
			}
		}
	}
	takeTarget := func(id target.ID) {
		if (q.Namespaces == nil || q.Namespaces[id.Namespace()]) && strings.Contains(string(id), search) {
			take(string(id), q.Kinds == nil || slices.Contains(q.Kinds, id.Kind()))
		}
	}
	switch {
	case q.Target != "":
		takeTarget(q.Target)
	case search != "" || len(q.Kinds) > 0:
		for id := range x.targets {
			takeTarget(id)
		}
	default:
		for _, namespace := range places(q.Namespaces) {
			take(namespace, q.Kinds == nil)
		}
	}
	return matches
}

// places are the index's keys for a set of namespaces.
func places(namespaces map[string]bool) (keys []string) {
	if namespaces == nil {
		return []string{""}
	}
	for namespace, in := range namespaces {
		if in && namespace != "" && !strings.Contains(namespace, "/") {
			keys = append(keys, namespace)
		}
	}
	return keys
}

// Namespaces lists those that have entries, including ones that are gone from the cluster.
func (j *Journal) Namespaces() (names []string, err error) {
	err = j.indexed(func(_ *bolt.Tx, x *index) error {
		for namespace := range x.days {
			if namespace != "" {
				names = append(names, namespace)
			}
		}
		return nil
	})
	return names, err
}

// Day counts the entries of one day in UTC.
type Day struct {
	Date   time.Time
	Counts map[Action]int
}

// Days returns the n days that end with last's, oldest first. Nil namespaces counts all.
func (j *Journal) Days(last time.Time, n int, namespaces map[string]bool) ([]Day, error) {
	first := last.Unix()/secondsPerDay - int64(n) + 1
	days := make([]Day, n)
	for i := range days {
		days[i] = Day{time.Unix((first+int64(i))*secondsPerDay, 0).UTC(), map[Action]int{}}
	}
	return days, j.indexed(func(_ *bolt.Tx, x *index) error {
		for _, namespace := range places(namespaces) {
			for key, count := range x.days[namespace] {
				if i := key.day - first; i >= 0 && i < int64(n) {
					days[i].Counts[key.action] += count
				}
			}
		}
		return nil
	})
}
