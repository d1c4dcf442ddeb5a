package outbound

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/slack-go/slack"
	"github.com/slack-go/slack/slackutilsx"
)

// SlackTextLimit is the most that a section of a Slack message holds.
const SlackTextLimit = 3000

// SlackConfig is the part of the Slack settings that notifications and the bot share.
type SlackConfig struct {
	BotToken string `env:"SLACK_BOT_TOKEN"`
	APIURL   string `env:"SLACK_API_URL" envDefault:"https://slack.com/api/"`
}

// Client makes a client of Slack's Web API.
func (c SlackConfig) Client(options ...slack.Option) *slack.Client {
	return slack.New(c.BotToken, append(options,
		slack.OptionAPIURL(strings.TrimSuffix(c.APIURL, "/")+"/"),
		slack.OptionHTTPClient(&http.Client{Timeout: 15 * time.Second}))...)
}

// SlackChannel is a channel's name or id as people write it, in the form that Slack takes.
func SlackChannel(name string) string { return strings.TrimPrefix(strings.TrimSpace(name), "#") }

// SlackText is text that Slack shows as it is: no mention, link or markup in it takes effect.
func SlackText(text string) *slack.TextBlockObject {
	return slack.NewTextBlockObject(slack.PlainTextType, Clip(slackutilsx.EscapeMessage(text), SlackTextLimit), false, false)
}

// SlackSummary sets the text that stands for a message in a push notification, as inert as SlackText.
func SlackSummary(text string) slack.MsgOption {
	return slack.MsgOptionCompose(slack.MsgOptionText(SlackText(text).Text, false), slack.MsgOptionDisableMarkdown(), slack.MsgOptionDisableLinkUnfurl())
}

// SlackRefused reports whether Slack answered with one of these error codes.
func SlackRefused(err error, codes ...string) bool {
	refusal, ok := errors.AsType[slack.SlackErrorResponse](err)
	return ok && slices.Contains(codes, refusal.Err)
}

// SlackRefusedMessage reports whether the fault lies in the message, so that sending it again is of no use.
func SlackRefusedMessage(err error) bool {
	return SlackRefused(err, "invalid_blocks", "invalid_blocks_format", "invalid_attachments", "invalid_arguments",
		"msg_too_long", "msg_blocks_too_long", "no_text", "cant_update_message", "edit_window_closed")
}

// SlackRetryAfter is the wait that a 429 asked for, or zero.
func SlackRetryAfter(err error) time.Duration {
	if limited, ok := errors.AsType[*slack.RateLimitedError](err); ok {
		return limited.RetryAfter
	}
	return 0
}
