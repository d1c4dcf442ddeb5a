package notify

import (
	"errors"
	"fmt"
	"strings"

	"github.com/skeg-sh/skeg/internal/notify/outbound"
)

// Config says where notifications go.
type Config struct {
	Level string `env:"NOTIFICATION_LEVEL" envDefault:"info"`

	Webhook       string `env:"WEBHOOK_ENDPOINT"`
	WebhookSecret string `env:"WEBHOOK_ENDPOINT_SECRET"`

	Slack         outbound.SlackConfig
	SlackName     string   `env:"SLACK_BOT_NAME" envDefault:"keel"`
	SlackChannels []string `env:"SLACK_CHANNELS" envDefault:"general"`

	Teams          string `env:"TEAMS_WEBHOOK_URL"`
	Discord        string `env:"DISCORD_WEBHOOK_URL"`
	Mattermost     string `env:"MATTERMOST_ENDPOINT"`
	MattermostName string `env:"MATTERMOST_USERNAME" envDefault:"keel"`

	Shoutrrr        string `env:"SHOUTRRR_URLS"`
	ShoutrrrTimeout string `env:"SHOUTRRR_TIMEOUT" envDefault:"10s"`

	Mail MailConfig
}

// sinks builds those that are configured, and says what is wrong with the rest.
func (c Config) sinks() (sinks []*sink, problems []error) {
	add := func(variable, value string, build func(string) (*sink, error)) {
		if value == "" {
			return
		}
		s, err := build(value)
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", variable, err))
			return
		}
		s.secrets = append(s.secrets, value)
		sinks = append(sinks, s)
	}
	add("WEBHOOK_ENDPOINT", c.Webhook, func(url string) (*sink, error) { return webhookSink(url, c.WebhookSecret) })
	add("SLACK_BOT_TOKEN", c.Slack.BotToken, func(string) (*sink, error) { return slackSink(c), nil })
	add("TEAMS_WEBHOOK_URL", c.Teams, teamsSink)
	add("DISCORD_WEBHOOK_URL", c.Discord, discordSink)
	add("MATTERMOST_ENDPOINT", c.Mattermost, func(url string) (*sink, error) { return mattermostSink(url, c.MattermostName) })
	switch mail, err := mailSink(c.Mail); {
	case err == nil:
		sinks = append(sinks, mail)
	case !errors.Is(err, errNoMail):
		problems = append(problems, err)
	}
	schemes := map[string]int{}
	for i, url := range strings.Fields(c.Shoutrrr) {
		add(fmt.Sprintf("SHOUTRRR_URLS, entry %d", i+1), url, func(url string) (*sink, error) {
			return shoutrrrSink(url, c.ShoutrrrTimeout, schemes)
		})
	}
	return sinks, problems
}
