package fakeslack

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/gorilla/websocket"
)

// Envelope is a delivery over the socket.
type Envelope struct {
	ID      string `json:"envelope_id"`
	Type    string `json:"type"`
	Payload object `json:"payload"`
	Attempt int    `json:"retry_attempt"`
}

// Mention has a user address the bot.
func (s *Server) Mention(user, channel, text string) Envelope {
	s.t.Helper()
	id := s.newID()
	return s.Send(Envelope{ID: id, Type: "events_api", Payload: object{
		"type": "event_callback", "event_id": "Ev" + id, "team_id": Team,
		"event": object{"type": "app_mention", "user": user, "channel": ChannelID(channel), "text": "<@" + BotUser + "> " + text, "ts": "1700000001.000001"},
	}})
}

// Slash has a user run the slash command.
func (s *Server) Slash(user, channel, text string) Envelope {
	s.t.Helper()
	return s.Send(Envelope{ID: s.newID(), Type: "slash_commands", Payload: object{
		"command": "/skeg", "text": text, "user_id": user, "channel_id": ChannelID(channel), "response_url": s.responseURL(),
	}})
}

// Click has a user press a button of a message, as it stood when it was read.
func (s *Server) Click(user string, m Message, action string) Envelope {
	s.t.Helper()
	return s.Send(Envelope{ID: s.newID(), Type: "interactive", Payload: object{
		"type": "block_actions", "user": object{"id": user}, "channel": object{"id": m.Channel}, "response_url": s.responseURL(),
		"actions": []object{{"type": "button", "block_id": "vote", "action_id": action, "value": m.Buttons[action]}},
	}})
}

// Retry sends an event again in a new envelope, as Slack does when it missed the acknowledgement.
func (s *Server) Retry(e Envelope) {
	s.t.Helper()
	e.ID, e.Attempt = s.newID(), e.Attempt+1
	s.Send(e)
}

// Send delivers an envelope, again on each new socket, until it is acknowledged.
func (s *Server) Send(e Envelope) Envelope {
	s.t.Helper()
	var before int
	var used *websocket.Conn
	s.locked(func() { before = s.acks[e.ID] })
	s.Await("the acknowledgement of "+e.Type, func() (acknowledged bool) {
		s.locked(func() {
			if acknowledged = s.acks[e.ID] > before; !acknowledged && s.socket != nil && s.socket != used {
				used = s.socket
				_ = used.WriteJSON(e) // a dead socket is replaced by the client's next
			}
		})
		return acknowledged
	})
	return e
}

// Drop cuts the socket without a word.
func (s *Server) Drop() {
	s.locked(func() {
		if s.socket != nil {
			_ = s.socket.Close()
			s.socket = nil
		}
	})
}

func (s *Server) newID() (id string) {
	s.locked(func() { s.sent++; id = fmt.Sprint("envelope-", s.sent) })
	return id
}

func (s *Server) responseURL() string { return strings.TrimSuffix(s.URL, "api/") + "respond" }

func (s *Server) serveSocket(w http.ResponseWriter, r *http.Request) {
	socket, err := (&websocket.Upgrader{CheckOrigin: func(*http.Request) bool { return true }}).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer socket.Close()
	s.locked(func() {
		s.socket = socket
		_ = socket.WriteJSON(object{"type": "hello", "num_connections": 1})
	})
	go func() {
		for socket.WriteControl(websocket.PingMessage, nil, time.Now().Add(time.Minute)) == nil {
			time.Sleep(5 * time.Second)
		}
	}()
	for {
		var ack Envelope
		if socket.ReadJSON(&ack) != nil {
			return
		}
		s.locked(func() { s.acks[ack.ID]++ })
	}
}
