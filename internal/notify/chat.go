package notify

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/slack-go/slack"

	"github.com/skeg-sh/skeg/internal/notify/outbound"
)

// chatSink posts each digest as the JSON that render makes of it.
func chatSink[T any](name, address string, render func(digest) T) (*sink, error) {
	to, err := newEndpoint(address, 15*time.Second)
	if err != nil {
		return nil, err
	}
	return digestSink(name, func(ctx context.Context, d digest) error {
		body, err := json.Marshal(render(d))
		if err != nil {
			return err
		}
		return to.post(ctx, body, http.Header{})
	}), nil
}

func mattermostSink(address, username string) (*sink, error) {
	type post struct {
		Username string `json:"username"`
		Text     string `json:"text"`
	}
	return chatSink("mattermost", address, func(d digest) post {
		return post{username, "**" + d.title + "**\n" + d.text(maxChat, escapeMarkdown)}
	})
}

func discordSink(address string) (*sink, error) {
	type embed struct {
		Title       string `json:"title"`
		Description string `json:"description"`
		Color       int    `json:"color"`
	}
	type mentions struct {
		Parse []string `json:"parse"`
	}
	type post struct {
		Embeds   []embed  `json:"embeds"`
		Mentions mentions `json:"allowed_mentions"`
	}
	return chatSink("discord", address, func(d digest) post {
		return post{[]embed{{d.title, d.text(maxChat, escapeMarkdown), d.level.color()}}, mentions{[]string{}}}
	})
}

// teamsSink sends an Adaptive Card, as Workflows expect. Text runs take no markup.
func teamsSink(address string) (*sink, error) {
	type run struct {
		Type   string `json:"type"`
		Text   string `json:"text"`
		Weight string `json:"weight,omitempty"`
		Color  string `json:"color,omitempty"`
	}
	type block struct {
		Type    string `json:"type"`
		Inlines []run  `json:"inlines"`
	}
	type card struct {
		Type    string  `json:"type"`
		Version string  `json:"version"`
		Body    []block `json:"body"`
	}
	type attachment struct {
		ContentType string `json:"contentType"`
		Content     card   `json:"content"`
	}
	type post struct {
		Type        string       `json:"type"`
		Attachments []attachment `json:"attachments"`
	}
	return chatSink("teams", address, func(d digest) post {
		color := [...]string{"default", "accent", "good", "warning", "attention", "attention"}[d.level]
		body := []block{{"RichTextBlock", []run{{"TextRun", d.title, "bolder", color}}}}
		for _, line := range d.lines(maxChat, inert) {
			body = append(body, block{"RichTextBlock", []run{{Type: "TextRun", Text: line}}})
		}
		return post{"message", []attachment{{"application/vnd.microsoft.card.adaptive", card{"AdaptiveCard", "1.2", body}}}}
	})
}

// slackSink sends each channel a digest of its own events.
func slackSink(c Config) *sink {
	client := c.Slack.Client()
	post := func(ctx context.Context, channel string, d digest) error {
		text := d.text(maxChat, func(line string) string { return outbound.SlackText(line).Text })
		_, _, err := client.PostMessageContext(ctx, channel, outbound.SlackSummary(d.title), slack.MsgOptionUsername(c.SlackName),
			slack.MsgOptionAttachments(slack.Attachment{
				Color: fmt.Sprintf("#%06x", d.level.color()), Fallback: d.title,
				Blocks: slack.Blocks{BlockSet: []slack.Block{slack.NewSectionBlock(
					slack.NewTextBlockObject(slack.PlainTextType, outbound.Clip(text, outbound.SlackTextLimit), false, false), nil, nil)}},
			}))
		if err == nil {
			return nil
		}
		refused := refusal{error: fmt.Errorf("channel %q: %w", channel, err), after: outbound.SlackRetryAfter(err)}
		// One target's wrong channel must not hold up the others.
		if outbound.SlackRefusedMessage(err) || outbound.SlackRefused(err, "channel_not_found", "not_in_channel", "is_archived",
			"restricted_action", "restricted_action_read_only_channel", "restricted_action_thread_only_channel") {
			refused.tries = 1
		}
		return refused
	}
	return &sink{name: "slack", merges: true, messages: func(events []Event) (messages []message) {
		byChannel := map[string][]Event{}
		for _, e := range events {
			channels := e.channels
			if len(channels) == 0 {
				channels = c.SlackChannels
			}
			for _, name := range channels {
				name = outbound.SlackChannel(name)
				if have := byChannel[name]; name != "" && (len(have) == 0 || have[len(have)-1].seq != e.seq) {
					byChannel[name] = append(have, e)
				}
			}
		}
		for _, channel := range slices.Sorted(maps.Keys(byChannel)) {
			messages = append(messages, func(ctx context.Context) error { return post(ctx, channel, newDigest(byChannel[channel])) })
		}
		return messages
	}}
}
