package kube

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestBookkeepingWaitsBehindWrites(t *testing.T) {
	const crowd = 2 * laneWidth
	// A spell is so many writers that write without a pause.
	type spell struct {
		writers int
		lasts   time.Duration
	}
	for name, c := range map[string]struct {
		write  time.Duration
		spells []spell
		want   time.Duration
	}{
		"until a short burst ends":         {time.Second / 10, []spell{{crowd, 3 * time.Second}}, 3 * time.Second},
		"until a long burst ends":          {time.Second / 10, []spell{{crowd, time.Minute}}, time.Minute},
		"until no slow write queues":       {10 * time.Second, []spell{{crowd, time.Minute}}, 61 * time.Second},
		"not for ever behind a burst":      {time.Second / 10, []spell{{crowd, 6 * time.Minute}}, 5 * time.Minute},
		"not long while the lane has room": {time.Second / 10, []spell{{laneWidth, time.Minute}}, 30 * time.Second},
		"not long behind one slow write":   {time.Minute, []spell{{1, time.Minute}}, 30 * time.Second},
		"until a burst thins":              {time.Second / 10, []spell{{crowd, time.Minute}, {1, 2 * time.Minute}}, 61 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				lane, start := NewLane(), time.Now()
				var writers sync.WaitGroup
				defer writers.Wait()
				for _, s := range c.spells {
					for range s.writers {
						writers.Go(func() {
							for time.Since(start) < s.lasts {
								if err := lane.Do(t.Context(), func() error { time.Sleep(c.write); return nil }); err != nil {
									t.Error(err)
								}
							}
						})
					}
				}
				synctest.Wait()
				lane.Yield(t.Context())
				if waited := time.Since(start); (waited - c.want).Abs() > time.Second/4 {
					t.Errorf("it waited %s, want %s", waited, c.want)
				}
			})
		})
	}
}

func TestBookkeepingWaitsBrieflyBehindWritesElsewhere(t *testing.T) {
	for write, want := range map[time.Duration]time.Duration{10 * time.Second: 10 * time.Second, 5 * time.Minute: 30 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			lane, start := NewLane(), time.Now()
			for range 2 * laneWidth {
				time.AfterFunc(write, lane.Elsewhere())
			}
			if err := lane.Do(t.Context(), func() error { return nil }); err != nil || time.Since(start) > 0 {
				t.Errorf("a patch waited %s: %v", time.Since(start), err)
			}
			lane.Yield(t.Context())
			if waited := time.Since(start); (waited - want).Abs() > time.Second/4 {
				t.Errorf("behind writes of %s it waited %s, want %s", write, waited, want)
			}
		})
	}
}
