package pubsub

import (
	"encoding/json"
	"fmt"
	"strings"
)

// Message is what Pub/Sub delivers, pulled or pushed.
type Message struct {
	Data []byte `json:"data"`
}

// Notice is what Artifact Registry publishes. Its tag and digest are full references.
type Notice struct {
	Action string `json:"action"`
	Digest string `json:"digest"`
	Tag    string `json:"tag"`
}

// Notice decodes the message's data.
func (m Message) Notice() (n Notice, err error) {
	if err := json.Unmarshal(m.Data, &n); err != nil {
		return n, fmt.Errorf("not a registry's notice: %w", err)
	}
	return n, nil
}

// Pushed returns repository:tag and the bare digest, or nothing if no tag was pushed.
func (n Notice) Pushed() (reference, digest string) {
	if n.Action != "INSERT" || n.Tag == "" {
		return "", ""
	}
	_, digest, _ = strings.Cut(n.Digest, "@")
	return n.Tag, digest
}
