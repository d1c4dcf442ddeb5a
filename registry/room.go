package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

const (
	// Nearly every answer is smaller than freeRoom, and waits for nothing.
	freeRoom = 1 << 20
	// hostRoom is shared by a host's larger answers, so that all of its repositories at once cannot fill the memory.
	hostRoom = 2 * maxPageBytes
)

// tooLargeError holds the limit in bytes.
type tooLargeError int64

func (e tooLargeError) Error() string {
	return fmt.Sprintf("the answer is over the limit of %d MiB", e>>20)
}

// exchangeInRoom holds room for a large answer until done is called. One that outgrows its
// room is asked for again with more, as a read that waited halfway would keep its buffers and time out.
func (s *session) exchangeInRoom(ctx context.Context, r request) (body []byte, header http.Header, done func(), err error) {
	limit, polled := r.limit, strings.HasPrefix(r.path, tagsPath)
	if r.limit = min(limit, freeRoom); polled {
		r.limit = max(r.limit, s.pageRoom.Load())
	}
	for {
		done = func() {}
		if room := r.limit; room > freeRoom {
			if err := s.host.room.Acquire(ctx, room); err != nil {
				return nil, nil, nil, err
			}
			done = func() { s.host.room.Release(room) }
		}
		if body, header, err = s.exchange(ctx, r); err == nil {
			return body, header, done, nil
		}
		done()
		if _, outgrown := errors.AsType[tooLargeError](err); !outgrown || r.limit == limit {
			return nil, nil, nil, err
		}
		if r.limit = min(limit, 4*r.limit); polled {
			s.pageRoom.Store(r.limit)
		}
	}
}
