package engine

import (
	"container/list"
	"fmt"
	"sync"

	"github.com/skeg-sh/skeg/internal/target"
)

// capacity caps the rollouts in progress, and serves those that wait in order.
type capacity struct {
	limit int // zero means no cap
	wake  func(target.ID)

	mu sync.Mutex // guards the fields below
	// rolling holds each target with a place: true once it has used it.
	rolling map[target.ID]bool
	queue   list.List
	waiting map[target.ID]*list.Element
}

// enter takes a place, or says why the target must wait for one.
func (c *capacity) enter(id target.ID) (reason string) {
	if c.limit == 0 {
		return ""
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, has := c.rolling[id]; has || len(c.rolling) < c.limit {
		c.rolling[id] = true
		return ""
	}
	if c.waiting == nil {
		c.waiting = map[target.ID]*list.Element{}
	}
	if c.waiting[id] == nil {
		c.waiting[id] = c.queue.PushBack(id)
	}
	return fmt.Sprintf("waits its turn, as MAX_ROLLOUTS allows %d at once", c.limit)
}

// occupy takes a place whether or not one is free, for a rollout that has or may have begun.
func (c *capacity) occupy(id target.ID, begun bool) {
	if c.limit == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rolling[id] = begun
}

// withdraw is for a target that has nothing to write after all.
func (c *capacity) withdraw(id target.ID) { c.free(id, false) }

// leave is for a target whose rollout is over.
func (c *capacity) leave(id target.ID) { c.free(id, true) }

func (c *capacity) free(id target.ID, over bool) {
	if c.limit == 0 {
		return
	}
	c.mu.Lock()
	if place := c.waiting[id]; place != nil {
		c.queue.Remove(place)
		delete(c.waiting, id)
	}
	if over || !c.rolling[id] {
		delete(c.rolling, id)
	}
	var next []target.ID
	for c.queue.Len() > 0 && len(c.rolling) < c.limit {
		first := c.queue.Remove(c.queue.Front()).(target.ID)
		delete(c.waiting, first)
		c.rolling[first] = false
		next = append(next, first)
	}
	c.mu.Unlock()
	for _, id := range next {
		c.wake(id)
	}
}
