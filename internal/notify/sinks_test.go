package notify

import (
	"encoding/base64"
	"fmt"
	"io"
	"mime/quotedprintable"
	"net"
	"net/mail"
	"net/textproto"
	"strings"
	"testing"

	"github.com/skeg-sh/skeg/approvals/slack/fakeslack"
	"github.com/skeg-sh/skeg/internal/journal"
)

const hostile = "@channel @everyone <!here> <at>all</at> [click](https://example.com) *bold* `code`\n# heading"

// burst is 500 updates, of which the last fails with hostile words.
func burst() (entries []journal.Entry) {
	for i := range 500 {
		entries = append(entries, entry(journal.Healthy, fmt.Sprint("app-", i)))
	}
	entries[0].Action = journal.Applied
	entries[499].Action, entries[499].Message = journal.Failed, hostile+" https://example.com/a_b cart@sha256:12"
	return entries
}

const burstTitle = "Updates: 1 failed, 1 applied (not verified), 498 healthy"

func TestChatSinksMergeABurstAndKeepTextInert(t *testing.T) {
	for sink, c := range map[string]struct{ variable, shape string }{
		"teams":              {"TEAMS_WEBHOOK_URL=", `"contentType":"application/vnd.microsoft.card.adaptive"`},
		"discord":            {"DISCORD_WEBHOOK_URL=", `"allowed_mentions":{"parse":[]}`},
		"mattermost":         {"MATTERMOST_ENDPOINT=", `{"username":"keel","text":"**Updates`},
		"shoutrrr-generic-1": {"SHOUTRRR_URLS=generic+", `"title":"Updates`},
	} {
		t.Run(sink, func(t *testing.T) {
			r := newRig(t)
			rc := r.receive(nil)
			r.start(c.variable + rc.URL + "/hook?template=json")
			r.add(burst()...)
			r.settled(sink)
			for _, text := range []string{c.shape, burstTitle, "app-499", "more, which the audit log lists", "https://example.com/a_b cart@sha256:12"} {
				r.want(rc, text)
			}
			for _, markup := range []string{"@channel", "@everyone", `\u003c`, "<", "](", "`", `\n#`} {
				if strings.Contains(rc.got()[0], markup) {
					t.Errorf("%s got through: %s", markup, rc.got()[0])
				}
			}
		})
	}
}

func TestAShoutrrrServiceWithoutTitlesGetsItInTheText(t *testing.T) {
	r := newRig(t)
	r.start("SHOUTRRR_URLS=logger://")
	r.add(entry(journal.Healthy, "cart"))
	if r.settled("shoutrrr-logger-1"); r.logged() != "" {
		t.Errorf("the log has: %s", r.logged())
	}
}

func TestSlackSendsEachChannelItsOwnDigest(t *testing.T) {
	r := newRig(t)
	workspace := fakeslack.New(t)
	workspace.Fail("chat.postMessage", "ratelimited", "invalid_auth")
	r.start("SLACK_BOT_TOKEN="+fakeslack.BotToken, "SLACK_API_URL="+workspace.URL, "SLACK_CHANNELS=#general, ops,general,")
	own := entry(journal.Healthy, "cart")
	own.Channels = []string{"missing", "shop"}
	r.add(append(burst(), own)...)
	r.settled("slack")
	messages := workspace.Messages("")
	for i, want := range [][2]string{{"general", burstTitle}, {"ops", "&lt;!here&gt;"}, {"shop", "Update healthy\ndeployment/shop/cart: is healthy"}} {
		if len(messages) != 3 || messages[i].Channel != fakeslack.ChannelID(want[0]) || !strings.Contains(messages[i].Text, want[1]) || messages[i].Markup != "" {
			t.Fatalf("want %q in %+v", want, messages)
		}
	}
	if log := r.logged(); !strings.Contains(log, "channel_not_found") || !strings.Contains(log, "invalid_auth") {
		t.Errorf("the log has: %s", log)
	}
}

// serveMail takes mail after a login. It is busy at first, and knows no nobody@example.com.
func serveMail(listener net.Listener, mails chan<- string) {
	login := "AUTH PLAIN " + base64.StdEncoding.EncodeToString([]byte("\x00skeg\x00secret"))
	for sessions := 0; ; sessions++ {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		text, reply, known := textproto.NewConn(conn), "220 ready", false
		for text.PrintfLine("%s", reply) == nil {
			line, err := text.ReadLine()
			if err != nil {
				break
			}
			switch reply = "250 ok"; {
			case strings.HasPrefix(line, "EHLO"):
				reply = "250-hello\r\n250 AUTH PLAIN"
			case line == login:
				reply, known = "235 welcome", true
			case !known:
				reply = "530 log in first"
			case sessions == 0:
				reply = "451 busy"
			case strings.Contains(line, "nobody@"):
				reply = "550 no such user"
			case line == "DATA":
				_ = text.PrintfLine("354 go on")
				data, _ := text.ReadDotBytes()
				mails <- string(data)
			}
		}
		_ = conn.Close()
	}
}

func TestMailIsRetriedAndSkipsAnUnknownRecipient(t *testing.T) {
	r := newRig(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.check(err)
	defer listener.Close()
	mails := make(chan string, 10)
	go serveMail(listener, mails)
	host, port, _ := net.SplitHostPort(listener.Addr().String())
	r.start("MAIL_SMTP_SERVER="+host, "MAIL_SMTP_PORT="+port, "MAIL_SMTP_USER=skeg", "MAIL_SMTP_PASS=secret",
		"MAIL_FROM=Skeg <skeg@example.com>", "MAIL_TO=nobody@example.com, ops@example.com")
	r.add(burst()...)
	if r.settled("mail"); len(mails) != 1 {
		t.Fatalf("%d mails; the log has: %s", len(mails), r.logged())
	}
	message, err := mail.ReadMessage(strings.NewReader(<-mails))
	r.check(err)
	body, err := io.ReadAll(quotedprintable.NewReader(message.Body))
	r.check(err)
	if h := message.Header; h.Get("Subject") != "Keel notification" || h.Get("To") != "<ops@example.com>" {
		t.Errorf("headers: %v", h)
	}
	if text := string(body); !strings.HasPrefix(text, burstTitle) || strings.Count(text, "deployment/shop/") != 500 {
		t.Errorf("the mail has: %.500s", text)
	}
	if log := r.logged(); !strings.Contains(log, "451") || !strings.Contains(log, "no such user") {
		t.Errorf("the log has: %s", log)
	}
}
