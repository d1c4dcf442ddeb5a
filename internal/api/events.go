package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// sendTimeout drops a listener that has stopped reading.
const sendTimeout = 30 * time.Second

// events streams server-sent events. None is kept for a listener that is away: ready tells it to read afresh.
func (s *Server) events(c call) error {
	ctx, cancel := context.WithCancel(c.Context())
	defer cancel()
	changes, err := s.control.Changes(ctx, c.who)
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "text/event-stream")
	c.w.Header().Set("X-Accel-Buffering", "no") // for nginx
	stream := http.NewResponseController(c.w)
	send := func(text string) error {
		deadline := stream.SetWriteDeadline(time.Now().Add(sendTimeout))
		_, err := fmt.Fprint(c.w, text, "\n\n")
		return errors.Join(deadline, err, stream.Flush())
	}
	heartbeat := time.NewTicker(s.heartbeat)
	defer heartbeat.Stop()
	for err = send("retry: 2000\nevent: ready\ndata: {}"); err == nil; {
		select {
		case ids, open := <-changes:
			if !open {
				return nil
			}
			data, _ := json.Marshal(Changed{ids}) // texts always encode
			err = send("event: changed\ndata: " + string(data))
		case <-heartbeat.C:
			// A stream must not outlive its login.
			if _, err = s.auth.Authenticate(c.Request); err == nil {
				err = send(": alive")
			}
		}
	}
	s.log.Debug("an event stream ended", "user", c.who.Name, "reason", err)
	return nil
}
