package slack

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	bolt "go.etcd.io/bbolt"
	"golang.org/x/time/rate"

	"github.com/skeg-sh/skeg/approvals"
	"github.com/skeg-sh/skeg/approvals/slack/fakeslack"
	"github.com/skeg-sh/skeg/internal/gate"
	"github.com/skeg-sh/skeg/internal/journal"
	"github.com/skeg-sh/skeg/internal/notify/outbound"
	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/internal/store"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/registry"
)

const (
	first, second = "U000000001", "U000000002"
	room          = "deploys"
	cart          = "deployment/shop/cart:RC-1"
)

type rig struct {
	*fakeslack.Server
	Options
	t       *testing.T
	config  Config
	logFile string
	views   []target.View
	paced   bool // as Slack's limits ask; otherwise at full speed
	stop    func()
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{Server: fakeslack.New(t), t: t, logFile: filepath.Join(t.TempDir(), "log"), stop: func() {}}
	r.AddUser(first, fakeslack.User{Email: "first@example.com", Groups: []string{"sre"}})
	r.AddUser(second, fakeslack.User{Email: "second@example.com"})
	r.config = Config{API: outbound.SlackConfig{BotToken: fakeslack.BotToken, APIURL: r.URL}, AppToken: fakeslack.AppToken, Channel: "#" + room, PublicURL: "https://skeg.example.com/"}
	log, err := os.Create(r.logFile)
	r.check(err)
	r.Log = slog.New(slog.NewTextHandler(log, nil))
	r.Store, err = store.Open(t.TempDir(), r.Log)
	r.check(err)
	r.Journal, r.Views = journal.New(r.Store), func() []target.View { return r.views }
	r.Approvals, err = approvals.New(r.Store, r.Journal, prometheus.NewRegistry())
	r.check(err)
	t.Cleanup(func() { r.stop(); r.check(r.Store.Close()); r.check(log.Close()) })
	return r
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// start runs a new bot on what the last one stored.
func (r *rig) start() {
	r.stop()
	r.check(r.Store.Flush())
	bot, err := New(r.config, r.Options)
	r.check(err)
	if bot.pause = time.Millisecond; !r.paced {
		bot.posts.SetLimit(rate.Inf)
		bot.edits.SetLimit(rate.Inf)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() { bot.Run(ctx); close(done) }()
	r.stop = func() { cancel(); <-done }
}

func (r *rig) logged() string {
	text, err := os.ReadFile(r.logFile)
	r.check(err)
	return string(text)
}

// ask opens a request for the tag RC-1 of a Deployment, standing for the content's digest.
func (r *rig) ask(name, content string, s settings.Settings) gate.Proposal {
	from, err := registry.ParseRef("example.com/" + name + ":RC-0")
	r.check(err)
	to := from
	to.Tag = "RC-1"
	t := &target.Target{ID: target.NewID(target.Deployment, "shop", name), Settings: &s, Slots: []target.Slot{{Name: "app", Ref: from}}}
	p := gate.Proposal{Target: t, Tag: to.Tag, Moves: []target.Move{{Slot: "app", From: from, To: to, Digest: fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content)))}}}
	r.check(r.Approvals.Keep(gate.Standing{ID: t.ID, Target: t, Reached: []gate.Proposal{p}, Wanted: func(string) bool { return true }}, time.Now()))
	return p
}

// pending starts the bot with one request posted.
func (r *rig) pending(s settings.Settings) (gate.Proposal, fakeslack.Message) {
	r.start()
	p := r.ask("cart", "a", s)
	m := r.AwaitMessage("Approval needed")
	r.Await("the post to be stored", func() bool { return len(r.storedCards()) == 1 && r.storedCards()[0].TS != "" })
	return p, m
}

func (r *rig) storedCards() (found []*card) {
	r.check(r.Store.View(func(tx *bolt.Tx) error {
		return storedCards.Each(tx, func(_ string, c *card) error { found = append(found, c); return nil })
	}))
	return found
}

func (r *rig) voteElsewhere(name, comment string) {
	_, err := r.Approvals.Vote(approvals.Ballot{Identifier: cart, Approve: true, Voter: approvals.Voter{Name: name}, Comment: comment})
	r.check(err)
}

func (r *rig) wantVotes(want int) {
	r.t.Helper()
	request, err := r.Approvals.Get(cart)
	if err != nil || len(request.Votes) != want {
		r.t.Fatalf("want %d votes: %+v, %v", want, request, err)
	}
}

func TestOneMessageFollowsARequestToItsResult(t *testing.T) {
	r := newRig(t)
	p, m := r.pending(settings.Settings{Approvals: 2, ReleaseNotes: "https://example.com/notes?a=1&b=2"})
	r.AwaitMessage(cart, "`RC-0` → `RC-1`", p.Moves[0].Digest, "<https://example.com/notes?a=1&amp;b=2>", "0 of 2", "Deadline: <!date^")
	r.Click(first, m, approveAction)
	r.AwaitMessage("1 of 2", "<@"+first+">", "<https://skeg.example.com/targets/deployment/shop/cart|Dashboard>")

	r.stop()
	r.voteElsewhere("reviewer", "looks right")
	r.start()
	if m = r.AwaitMessage("Approved, not yet deployed", "2 of 2", "reviewer", "looks right"); m.Buttons[approveAction] != "" {
		t.Errorf("it can still be approved: %+v", m)
	}
	update := func(id string, action journal.Action, message string) {
		r.check(r.Journal.Add(journal.Entry{Action: action, Target: p.Target.ID, Update: id, Moves: p.Moves, Message: message}))
	}
	update("1", journal.Written, "rolling out")
	r.check(r.Approvals.Wrote(p, "1", time.Now()))
	r.AwaitMessage("*Written*", "rolling out")
	update("1", journal.Failed, "CrashLoopBackOff")
	r.AwaitMessage("Update failed", "CrashLoopBackOff")
	r.start()
	update("1", journal.RolledBack, "restored RC-0")
	update("2", journal.Healthy, "another update")
	if m = r.AwaitMessage("Rolled back", "restored RC-0"); len(m.Buttons) > 0 || len(r.Messages("")) != 1 {
		t.Errorf("messages: %+v", r.Messages(""))
	}
	r.Await("the card to be forgotten", func() bool { return len(r.storedCards()) == 0 })
}

func TestAClickCountsOnlyForTheDigestShown(t *testing.T) {
	r := newRig(t)
	_, old := r.pending(settings.Settings{Approvals: 1})
	p := r.ask("cart", "b", settings.Settings{Approvals: 1})
	r.AwaitMessage("Superseded", "other images")
	r.Click(first, old, approveAction)
	r.AwaitWhisper("the request is closed")
	r.Slash(first, room, "approve "+cart+" sha256:0123456789ab")
	r.AwaitWhisper("now stands for " + p.Moves[0].Digest)
	r.wantVotes(0)
	r.Click(second, r.AwaitMessage("Approval needed", p.Moves[0].Digest), rejectAction)
	r.AwaitMessage("*Rejected*", second)
}

func TestAClickCountsBeforeSlackHasAnsweredTheFirstPost(t *testing.T) {
	r := newRig(t)
	r.Lag(300 * time.Millisecond)
	r.start()
	r.ask("cart", "a", settings.Settings{Approvals: 2})
	r.Click(first, r.AwaitMessage("Approval needed"), "approve")
	r.Await("the click's outcome", func() bool { return len(r.Whispers())+len(r.Messages("1 of 2")) > 0 })
	r.wantVotes(1)
}

func TestRepeatsADroppedSocketAnd429s(t *testing.T) {
	r := newRig(t)
	r.Fail("chat.postMessage", "ratelimited")
	_, m := r.pending(settings.Settings{Approvals: 3})
	if posts := r.Calls("chat.postMessage"); len(posts) != 2 || posts[1].At.Sub(posts[0].At) < time.Second {
		t.Errorf("Retry-After was not honoured: %v", posts)
	}
	r.Fail("chat.update", "ratelimited", "internal_error")
	r.Fail("users.info", "ratelimited")
	mention := r.Mention(first, room, "approve "+cart)
	r.Send(mention)
	r.Retry(mention)
	r.AwaitMessage("is pending, with 1 of 3")
	r.Drop()
	r.Send(r.Click(second, m, approveAction))
	r.Click(second, m, approveAction)
	r.AwaitMessage("*2 of 3*")
	r.stop()
	r.wantVotes(2)
	if messages, sockets := r.Messages(""), r.Calls("apps.connections.open"); len(messages) != 2 || len(sockets) < 2 {
		t.Errorf("%d sockets, messages %+v", len(sockets), messages)
	}
}

func TestWhoMayVote(t *testing.T) {
	const stranger = "U000000003"
	r := newRig(t)
	r.AddUser(stranger, fakeslack.User{Email: "first@example.com", Team: "T000000002", Groups: []string{"ops"}})
	_, m := r.pending(settings.Settings{Approvals: 3, Approvers: []string{"@sre", "first@example.com", "ops"}})
	r.Click(second, m, approveAction)
	r.AwaitWhisper("second@example.com is not among them")
	r.Click(stranger, m, approveAction)
	r.AwaitWhisper(stranger + " is not among them")
	r.Mention(second, room, "rm approval "+cart)
	r.AwaitMessage("may delete")
	r.Mention(first, "random", "approve "+cart)
	r.AwaitMessage("works only in #deploys")
	r.Fail("users.info", "internal_error")
	r.Click(first, m, approveAction)
	r.AwaitWhisper("asking Slack who you are")
	r.wantVotes(0)

	r.voteElsewhere("First@Example.com", "")
	r.Slash(first, room, "approve "+cart)
	r.AwaitWhisper("with 1 of 3")
	r.Fail("users.info", "missing_scope")
	r.Slash(first, room, "reject "+cart)
	r.AwaitWhisper("is rejected")
	if !strings.Contains(r.logged(), "users:read.email") {
		t.Errorf("no word of the missing scope: %s", r.logged())
	}
}

func TestAnAppThatGetsNoAddressesWorksAndCountsNobodyTwice(t *testing.T) {
	r := newRig(t)
	r.AddUser(second, fakeslack.User{}) // as with users:read alone
	r.pending(settings.Settings{Approvals: 3})
	login := approvals.Voter{Name: "first", Email: "first@example.com"}
	_, err := r.Approvals.Vote(approvals.Ballot{Identifier: cart, Approve: true, Voter: login})
	r.check(err)
	r.Fail("users.info", "missing_scope")
	r.Slash(first, room, "approve "+cart)
	r.AwaitWhisper("tells " + first + " from first@example.com")
	r.Slash(second, room, "approve "+cart)
	r.AwaitWhisper("tells " + second + " from first@example.com")
	r.wantVotes(1)

	p := r.ask("cart", "b", settings.Settings{Approvals: 3})
	m := r.AwaitMessage("Approval needed", p.Moves[0].Digest)
	r.Fail("users.info", "missing_scope", "missing_scope")
	r.Click(first, m, approveAction)
	r.Click(second, m, approveAction)
	r.AwaitMessage("*2 of 3*")
	if _, err := r.Approvals.Vote(approvals.Ballot{Identifier: cart, Approve: true, Voter: login}); !errors.Is(err, approvals.ErrMaybeTwice) {
		t.Errorf("the same person's vote elsewhere: %v", err)
	}
	r.voteElsewhere("admin", "")
	r.wantVotes(3)
}

func TestCommandsAsPeopleTypeThem(t *testing.T) {
	r := newRig(t)
	p, _ := r.pending(settings.Settings{Approvals: 2})
	r.stop()
	r.views = []target.View{{Target: p.Target, Status: target.Status{State: target.Waiting}}}
	r.start()
	for i, c := range [][2]string{
		{"", "get deployments"},
		{"HELP", "rm approval"},
		{"aprove " + cart, "is not a command"},
		{"get  Approvals", cart + " (RC-0 → RC-1) is pending"},
		{"get approvals other", "Open requests: 0"},
		{"get deployments shop", "deployment/shop/cart is waiting: example.com/cart:RC-0"},
		{"approve", "name 1 to 100"},
		{"approve" + strings.Repeat(" a/b:1", maxNames+1), "name 1 to 100"},
		{"approve " + cart + " when the tests pass", `"when" is neither`},
		{"approve " + strings.ToLower(cart), "no such approval request"},
		{"Approve\u00a0`" + cart + "`, shop/none:1 " + p.Moves[0].Digest[:19] + "\u00a0—\u00a0tested &amp; fine", "with 1 of 2 approvals\nNot done: no such"},
		{"approve *<http://" + cart + "|" + cart + ">*", "with 1 of 2"},
	} {
		r.Slash(first, room, c[0])
		r.Await("an answer", func() bool { return len(r.Whispers()) > i })
		if got := r.Whispers()[i]; !strings.Contains(got, c[1]) {
			t.Errorf("%q was answered with %q, want %q", c[0], got, c[1])
		}
	}
	r.AwaitMessage("tested &amp; fine")
	r.Slash(first, "random", "get deployments")
	r.AwaitWhisper("works only in")
	r.Mention(first, "random", "get deployments")
	r.AwaitMessage("Workloads and releases: 1")
	r.Mention(first, room, "rm approval "+cart)
	r.AwaitMessage("The request for " + cart + " was deleted")
}

func TestUsersTextStaysTextWithinSlacksLimits(t *testing.T) {
	const hostile = "<!channel> @everyone *bold* <https://example.com|here>"
	r := newRig(t)
	r.pending(settings.Settings{Approvals: 100, ReleaseNotes: "https://example.com/>" + strings.Repeat(hostile, 100)})
	for i := range 60 {
		r.voteElsewhere(fmt.Sprint(hostile, i), strings.Repeat(hostile, 30))
	}
	r.Mention(first, room, "<!channel>")
	r.AwaitMessage("is not a command")
	r.AwaitMessage("*60 of 100*", "&lt;!channel&gt;")
	for _, m := range r.Messages("") {
		if strings.Contains(m.Text, "<!channel>") || strings.Contains(m.Markup, "channel") || strings.Contains(m.Markup, "everyone") {
			t.Errorf("markup got through: %+v", m)
		}
	}
}

func TestABurstIsPacedAndDelaysNoEdit(t *testing.T) {
	r := newRig(t)
	r.paced = true
	_, m := r.pending(settings.Settings{Approvals: 2})
	for i := range 500 {
		r.ask(fmt.Sprint("app-", i), "a", settings.Settings{Approvals: 1})
	}
	r.Click(first, m, approveAction)
	r.AwaitMessage("1 of 2")
	r.AwaitMessage("app-1:")
	posts := r.Calls("chat.postMessage")
	// The first post may have been slow to arrive, which shortens the span.
	if span := posts[len(posts)-1].At.Sub(posts[0].At); len(posts) > 3+int(span.Seconds()) {
		t.Errorf("%d posts in %v", len(posts), span)
	}
}

func TestEditsArePaced(t *testing.T) {
	const requests, burst = 9, 5
	r := newRig(t)
	r.start()
	for i := range requests {
		r.ask(fmt.Sprint("app-", i), "a", settings.Settings{Approvals: 2})
	}
	r.Await("the posts", func() bool { return len(r.Messages("0 of 2")) == requests })
	r.paced = true
	r.start()
	began := time.Now()
	for i := range requests {
		_, err := r.Approvals.Vote(approvals.Ballot{Identifier: fmt.Sprintf("deployment/shop/app-%d:RC-1", i), Approve: true, Voter: approvals.Voter{Name: "reviewer"}})
		r.check(err)
	}
	r.Await("the edits", func() bool { return len(r.Messages("1 of 2")) == requests })
	if span := time.Since(began); span < (requests-burst)*time.Minute/45 {
		t.Errorf("%d edits in %v", requests, span)
	}
}

func TestEveryOpenRequestGetsOneMessageAcrossRestarts(t *testing.T) {
	r := newRig(t)
	for i := range 100 {
		r.ask(fmt.Sprint("app-", i), "a", settings.Settings{Approvals: 1})
	}
	r.check(r.Store.Flush())
	r.check(r.Approvals.Delete("deployment/shop/app-0:RC-1", "ops"))
	r.start()
	r.AwaitMessage("app-30:")
	r.start()
	r.Await("all posts", func() bool { return len(r.Messages("")) >= 99 })
	r.start()
	r.Slash(first, room, "get approvals")
	r.AwaitWhisper("and 59 more")
	var ids []string
	for _, m := range r.Messages("") {
		ids = append(ids, m.Buttons[approveAction])
	}
	slices.Sort(ids)
	if len(ids) != 99 || len(slices.Compact(ids)) != 99 || len(r.Calls("chat.update")) > 0 {
		t.Errorf("%d messages and %d edits", len(r.Messages("")), len(r.Calls("chat.update")))
	}
}

func TestAMessageThatIsGoneOrInAnOldChannelIsPostedAgain(t *testing.T) {
	r := newRig(t)
	_, m := r.pending(settings.Settings{Approvals: 3})
	r.Remove(m)
	r.voteElsewhere("reviewer", "")
	r.AwaitMessage("1 of 3")
	r.config.Channel = "other"
	r.start()
	r.Await("a post in the new channel", func() bool {
		return slices.ContainsFunc(r.Messages(cart), func(m fakeslack.Message) bool { return m.Channel == fakeslack.ChannelID("other") })
	})
	r.Click(first, m, approveAction)
	r.AwaitWhisper("works only in #other")
}

func TestWrongSettingsAreReportedAndRetried(t *testing.T) {
	for variable, method := range map[string]string{"SLACK_BOT_TOKEN": "auth.test", "SLACK_APP_TOKEN": "apps.connections.open", "SLACK_APPROVALS_CHANNEL": "chat.postMessage"} {
		t.Run(variable, func(t *testing.T) {
			r := newRig(t)
			r.Fail(method, "invalid_auth", "invalid_auth")
			_, m := r.pending(settings.Settings{Approvals: 2})
			r.Click(first, m, approveAction)
			r.AwaitMessage("1 of 2")
			if log := r.logged(); !strings.Contains(log, variable) || !strings.Contains(log, "invalid_auth") || strings.Contains(log, "right-token") {
				t.Errorf("the log has: %s", log)
			}
		})
	}
}

func TestMessagesLinkBelowTheBasePath(t *testing.T) {
	for config, want := range map[Config]string{
		{BasePath: "/skeg"}:                                         "",
		{PublicURL: "https://example.com/skeg/"}:                    "https://example.com/skeg",
		{PublicURL: "https://example.com", BasePath: "tools/skeg/"}: "https://example.com/tools/skeg",
	} {
		if got := config.dashboard(); got != want {
			t.Errorf("%+v links to %q, want %q", config, got, want)
		}
	}
}
