package approvals

import (
	"bytes"
	"container/heap"
	"encoding/binary"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/skeg-sh/skeg/internal/target"
)

// Closed requests are kept for Retention, and the oldest go early once there are more than MaxHistory.
const (
	Retention  = 90 * 24 * time.Hour
	MaxHistory = 100_000

	pruneBatch = 500
)

// Query selects requests. The zero Query selects all.
type Query struct {
	Statuses  []Status
	Namespace string
	// Allow, if set, says which namespaces the caller may see. It is asked once about each.
	Allow  func(namespace string) bool
	Target target.ID
	// A Limit of zero or less is none.
	Offset, Limit int
}

// Page is part of a list, latest update first.
type Page struct {
	Requests []*Request
	// Total counts all that the query selects.
	Total int
}

// List returns a page. Its cost does not depend on how much history lies beyond it.
func (s *Service) List(q Query) (page Page, err error) {
	s.catchUp()
	scopes, err := s.scopes(q)
	if err != nil {
		return page, err
	}
	statuses := slices.DeleteFunc(Statuses(), func(s Status) bool { return len(q.Statuses) > 0 && !slices.Contains(q.Statuses, s) })
	err = s.store.View(func(tx *bolt.Tx) error {
		var heads walkers
		heads, page.Total = walk(tx, scopes, statuses, false)
		var ids []string
		for skip := q.Offset; len(heads) > 0 && (q.Limit <= 0 || len(ids) < q.Limit); skip-- {
			if id := heads.next(); skip <= 0 {
				ids = append(ids, string(id))
			}
		}
		page.Requests, err = findAll(tx, ids)
		return err
	})
	return page, err
}

// scopes calls Allow outside any transaction, as it may ask the API server.
func (s *Service) scopes(q Query) ([]string, error) {
	allowed := func(namespace string) bool {
		return (q.Namespace == "" || q.Namespace == namespace) && (q.Allow == nil || q.Allow(namespace))
	}
	switch {
	case q.Target != "" && allowed(q.Target.Namespace()):
		return []string{targetScope + string(q.Target)}, nil
	case q.Target != "":
		return nil, nil
	case q.Namespace != "" && allowed(q.Namespace):
		return []string{namespaceScope + q.Namespace}, nil
	case q.Namespace != "":
		return nil, nil
	case q.Allow == nil:
		return []string{everywhere}, nil
	}
	var scopes []string
	err := s.store.View(func(tx *bolt.Tx) error {
		if counts := tx.Bucket([]byte(countsBucket)); counts != nil {
			c, prefix := counts.Cursor(), []byte(namespaceScope)
			for key, _ := c.Seek(prefix); bytes.HasPrefix(key, prefix); key, _ = c.Next() {
				scopes = append(scopes, string(key[:bytes.IndexByte(key, 0)]))
			}
		}
		return nil
	})
	return slices.DeleteFunc(slices.Compact(scopes), func(scope string) bool {
		return !allowed(strings.TrimPrefix(scope, namespaceScope))
	}), err
}

// prune deletes old history, in transactions short enough not to delay a vote.
func (s *Service) prune(now time.Time, keep int) {
	closed := slices.DeleteFunc(Statuses(), Status.Open)
	for more := true; more; {
		err := s.store.Write(func(tx *bolt.Tx) error {
			heads, total := walk(tx, []string{everywhere}, closed, true)
			var old []*Request
			for len(heads) > 0 && len(old) < pruneBatch {
				r, err := find(tx, string(heads.next()))
				if err != nil {
					return err
				}
				if total-len(old) <= keep && now.Sub(r.UpdatedAt) < Retention {
					break
				}
				if !r.live() {
					old = append(old, r)
				}
			}
			more = len(old) == pruneBatch
			for _, r := range old {
				if err := erase(tx, r); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return // the store has reported it, and the next round tries again
		}
	}
}

// walker reads one shelf of the index.
type walker struct {
	step func() (key, id []byte)
	left int
	flip uint64 // all ones to read the latest first
	rank uint64
	id   []byte
}

func (w *walker) at(key, id []byte) {
	w.rank, w.id = binary.BigEndian.Uint64(key[len(key)-8:])^w.flip, id
}

// walkers is a heap that merges shelves.
type walkers []*walker

func walk(tx *bolt.Tx, scopes []string, statuses []Status, oldestFirst bool) (heads walkers, total int) {
	for _, scope := range scopes {
		for _, status := range statuses {
			name := shelf(scope, status)
			w := &walker{left: count(tx, name)}
			if w.left == 0 {
				continue
			}
			c := tx.Bucket([]byte(indexBucket)).Cursor()
			if oldestFirst {
				w.step = c.Next
				w.at(c.Seek([]byte(name)))
			} else {
				w.step, w.flip = c.Prev, ^uint64(0)
				if past, _ := c.Seek([]byte(name + "\xff")); past == nil {
					w.at(c.Last())
				} else {
					w.at(c.Prev())
				}
			}
			heads, total = append(heads, w), total+w.left
		}
	}
	heap.Init(&heads)
	return heads, total
}

func (h *walkers) next() (id []byte) {
	w := (*h)[0]
	id = w.id
	if w.left--; w.left == 0 {
		heap.Pop(h)
	} else {
		w.at(w.step())
		heap.Fix(h, 0)
	}
	return id
}

func (h *walkers) Len() int           { return len(*h) }
func (h *walkers) Less(i, j int) bool { return (*h)[i].rank < (*h)[j].rank }
func (h *walkers) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *walkers) Push(w any)         { *h = append(*h, w.(*walker)) }
func (h *walkers) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
