package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/skeg-sh/skeg/approvals/slack/fakeslack"
	"github.com/skeg-sh/skeg/internal/sandbox"
)

func TestSlackMessageFollowsAnUpdateAcrossAKill(t *testing.T) {
	t.Parallel()
	const voter = "U000000001"
	workspace := fakeslack.New(t)
	workspace.AddUser(voter, fakeslack.User{Email: "first@example.com"})
	env := []string{
		"SLACK_API_URL=" + workspace.URL, "SLACK_BOT_TOKEN=" + fakeslack.BotToken, "SLACK_APP_TOKEN=" + fakeslack.AppToken,
		"SLACK_APPROVALS_CHANNEL=deploys", "SLACK_CHANNELS=news",
	}
	e := cluster.NewEnv(t)
	e.RunPods()
	e.Registry.Push("app", "1.0.0")
	digest := e.Registry.Push("app", "1.1.0")
	e.Deploy("app", "1.0.0", sandbox.Polled("policy=minor", "approvals=2", "notify=shop"))
	e.Start(env...)
	name := approvalName(e, "app", "1.1.0")
	workspace.Click(voter, workspace.AwaitMessage("Approval needed", name, digest), "approve")
	workspace.AwaitMessage("1 of 2", voter)
	e.Vote("approve", name, "First@example.com")
	approvalsOpen(e, map[string]int{"1.1.0": 1})

	e.Kill()
	workspace.Drop()
	e.Start(env...)
	workspace.Mention(voter, "deploys", "get deployments")
	workspace.AwaitMessage("deployment/" + e.NS + "/app is ")
	e.Vote("approve", name, "second")
	workspace.AwaitMessage("Deployed and healthy", name, "second")
	if news := workspace.AwaitMessage("Update healthy"); news.Channel != fakeslack.ChannelID("shop") || len(workspace.Messages(name)) != 1 {
		t.Errorf("messages: %+v", workspace.Messages(""))
	}
	e.Stop()
}

func TestNotificationsOutliveADeadSinkAndAKill(t *testing.T) {
	t.Parallel()
	const workloads = 30
	var up atomic.Bool
	var told sync.Map
	var chats atomic.Int32
	sinks := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var event struct{ Identifier, Type, Level string }
		switch {
		case r.URL.Path == "/chat":
			chats.Add(1)
		case !up.Load() || json.NewDecoder(r.Body).Decode(&event) != nil:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			told.Store(event.Identifier, event.Type+" "+event.Level)
		}
	}))
	defer sinks.Close()
	env := []string{
		"WEBHOOK_ENDPOINT=" + sinks.URL + "/hunter2", "MATTERMOST_ENDPOINT=" + sinks.URL + "/chat",
		"SLACK_API_URL=" + fakeslack.New(t).URL, "SLACK_BOT_TOKEN=xoxb-hunter2", "SLACK_APP_TOKEN=xapp-hunter2",
	}
	e := cluster.NewEnv(t)
	e.Registry.Push("app", "1.0.0", "1.1.0")
	for i := range workloads {
		// With no replicas, an update ends at once, as applied.
		d := sandbox.Deployment(fmt.Sprint("app-", i), e.Registry.Name("app")+":1.0.0", sandbox.Settings("policy=minor"))
		d.Spec.Replicas = new(int32(0))
		e.Create(d)
	}
	e.Start(env...)
	e.Announce("app", "1.1.0")
	for i := range workloads {
		e.WantTag(fmt.Sprint("app-", i), "1.1.0")
	}
	e.WantLog("check SLACK_BOT_TOKEN")
	e.WantLog("sink=webhook")
	e.Eventually(func() error {
		if n := chats.Load(); n == 0 || n > workloads/5 {
			return fmt.Errorf("%d chat messages", n)
		}
		return nil
	})
	if log := e.Skeg.Log(); strings.Contains(log, "hunter2") {
		t.Errorf("a secret is in the log:\n%s", log)
	}

	e.Kill()
	up.Store(true)
	e.Start(env...)
	e.Eventually(func() error {
		for i := range workloads {
			if got, _ := told.Load(fmt.Sprintf("deployment/%s/app-%d", e.NS, i)); got != "deployment update success" {
				return fmt.Errorf("the webhook heard %v of app-%d", got, i)
			}
		}
		return nil
	})
}
