//go:build browser

package e2e

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/skeg-sh/skeg/internal/auth/fakeoidc"
	"github.com/skeg-sh/skeg/internal/sandbox"
	"github.com/skeg-sh/skeg/internal/sandbox/fakeregistry"
)

func (b *browser) id(name string) string  { return "deployment/" + b.NS + "/" + name }
func (b *browser) row(name string) string { return fmt.Sprintf(`tr[id=%q]`, b.id(name)) }
func (b *browser) card(name string) string {
	return fmt.Sprintf(`.request[aria-label^="%s:"]`, b.id(name))
}

func TestBrowserVotesWatchesEditsAndRollsBack(t *testing.T) {
	e := cluster.NewEnv(t)
	e.RunPods()
	e.Registry.Push("cart", "1.0.0", "2.0.0")
	labels := map[string]string{"org.opencontainers.image.source": "https://example.com/shop/cart"}
	digest := e.Registry.PushImage("cart", "1.1.0", fakeregistry.Image{Labels: labels})
	e.Deploy("cart", "1.0.0", sandbox.Polled("policy=minor", "approvals=2"))
	e.Start("BASE_PATH=/ops/skeg")
	b := newBrowser(t, e, "/ops/skeg")

	b.open("/approvals")
	b.logIn()
	b.sees(b.card("cart"), digest)
	b.sees(b.card("cart")+" a", "https://example.com/shop/cart")
	b.fill(b.card("cart")+" textarea", "<b>looks</b> fine")
	b.follow(b.card("cart") + " [value=approve]")
	b.sees(b.card("cart")+" blockquote", "<b>looks</b> fine")

	b.follow(`#nav [href$="/dashboard"]`)
	b.sees(b.row("cart"), "1 of 2 approvals")
	b.until(`window.unreloaded = true`)
	e.Vote("approve", b.id("cart")+":1.1.0", "reviewer")
	b.sees(b.row("cart")+" .badge", "Current")
	b.sees(b.row("cart")+" .chip", "1.1.0")
	b.until(`window.unreloaded && !document.querySelector("#nav .count")`)

	b.follow(b.row("cart") + " a")
	b.sees("#tags tr", "2.0.0Ruled out")
	b.follow("#edit")
	b.fill("[name=policy]", "majr")
	b.sees("#preview .notice", "majr")
	b.fill("[name=policy]", "major")
	b.fill("[name=approvals]", "0")
	b.sees("#preview:not([aria-busy]) tr", "2.0.0Chosen")
	if policy := e.Deployment("cart").Annotations["keel.sh/policy"]; policy != "minor" || e.Tag("cart") != "1.1.0" {
		t.Fatalf("the preview left the policy %s and the tag %s", policy, e.Tag("cart"))
	}
	b.follow("[value=save]")
	e.WantTag("cart", "2.0.0")
	b.sees("#policy", "major")
	b.sees("#status", "Current: no tag is an update to 2.0.0")

	b.click("#ask-rollback")
	b.sees("#rollback", "2.0.0to1.1.0")
	b.follow("#rollback [value=rollback]")
	e.WantTag("cart", "1.1.0")
	b.sees("#status", "Held")
	b.sees("#timeline", "Rolled back")

	b.follow(`#nav [href$="/audit-logs"]`)
	b.until(`document.querySelector("#csv") && fetch(document.querySelector("#csv").href).then(r => r.text()).then(text => window.csv = text)`)
	b.until(`window.csv?.includes("changed approvals from 2 to 0, policy from minor to major")`)
	b.follow(`[aria-label="Log out"]`)
	b.sees(".notice", "logged out")
}

func TestBrowserLiveUpdatesLeaveInputAlone(t *testing.T) {
	e := cluster.NewEnv(t)
	for _, name := range []string{"cart", "search", "web"} {
		e.Registry.Push(name, "1.0.0", "1.1.0")
		e.Deploy(name, "1.0.0", sandbox.Polled("policy=minor", "approvals=2"))
	}
	e.Start()
	b := newBrowser(t, e, "")
	b.open("/approvals")
	b.logIn()
	b.until(`document.querySelectorAll(".request").length == 3`)
	b.click("#all")
	b.sees("#ticked", "3 selected")
	b.fill("#bulk textarea", "half a thou")

	// The tick was for the old digest, and must not pass to the new one.
	b.sees(b.card("web"), e.Registry.Push("web", "1.1.0"))
	e.Vote("approve", b.id("cart")+":1.1.0", "reviewer")
	b.sees(b.card("cart"), "1 of 2")
	e.Stop()
	b.sees(".pulse", "Reconnecting")
	e.Start()
	b.sees(".pulse", "Live")
	b.sees("#ticked", "2 selected")
	b.do(chromedp.KeyEvent("ght"))
	b.follow("#approve-all")
	b.sees(".notice", "Approved 2 requests")
	e.WantTag("cart", "1.1.0")
	b.sees(b.card("search")+" blockquote", "half a thought")
	b.sees(b.card("web"), "0 of 2")

	// Text that is about to be copied stays, even if its request is replaced.
	b.sees(".pulse", "Live")
	shown := e.Registry.Digest("web", "1.1.0")
	b.click(b.card("web") + " .digest")
	replaced := e.Registry.Push("web", "1.1.0")
	e.Consistently(func() error {
		selected, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](`getSelection().toString()`))
		if err == nil && selected != shown {
			return fmt.Errorf("the selection is %q, want %s", selected, shown)
		}
		return err
	})
	b.click("h1")
	b.sees(b.card("web"), replaced)

	b.open("/dashboard")
	b.do(chromedp.KeyEvent("/"))
	b.until(`document.activeElement.type == "search"`)
	b.fill("[type=search]", "sear")
	b.until(`location.search == "?q=sear" && document.querySelectorAll("tbody tr").length == 1 && document.activeElement.value == "sear"`)
	b.click(`.tabs [href*="state=blocked"]`)
	b.sees(".empty", "No target matches")
	b.until(`(history.back(), true)`)
	b.until(`location.search == "?q=sear" && document.querySelectorAll("tbody tr").length == 1 && document.readyState == "complete"`)
	b.do(chromedp.KeyEvent("j" + kb.Enter))
	b.until(`location.pathname.startsWith("/targets/")`)

	b.prefer("light")
	b.click("#theme")
	b.open("/audit-logs")
	b.until(`getComputedStyle(document.documentElement).colorScheme == "dark"`)
}

func TestBrowserEnrolsAndPausesWithoutScripts(t *testing.T) {
	e := cluster.NewEnv(t)
	e.RunPods()
	e.Registry.Push("web", "1.0.0", "1.1.0", "2.0.0")
	e.Deploy("web", "1.0.0", nil)
	e.Start()
	b := newBrowser(t, e, "")
	b.disableScripts()
	b.open("/")
	b.logIn()
	b.until(`!document.querySelector(".js")`)
	b.follow(".empty .primary")
	b.follow(b.row("web") + " a")
	b.follow("#edit")
	b.follow("[value=preview]")
	b.sees("#preview tr", "1.1.0Chosen")
	b.follow("[value=save]")
	e.WantTag("web", "1.1.0")
	e.WantEvent("Normal", "pods are ready")

	b.open("/targets/" + b.id("web"))
	b.click("#ask-pause")
	b.fill("#pause input[name=until]", "2h")
	b.follow("#pause [value=pause]")
	e.Registry.Push("web", "1.2.0")
	b.follow("#check button")
	b.sees("#status", "paused by admin until")
	b.sees("#tags", "1.2.0")
	b.follow("#resume button")
	e.WantTag("web", "1.2.0")
}

func TestBrowserSignsInAsOneself(t *testing.T) {
	e := cluster.NewEnv(t)
	e.Registry.Push("cart", "1.0.0", "1.1.0")
	e.Deploy("cart", "1.0.0", sandbox.Polled("policy=minor", "approvals=2"))
	provider := fakeoidc.Start(t)
	provider.LogIn(fakeoidc.Claims{"email": "reviewer@example.com", "email_verified": true, "groups": []string{"reviewers"}})
	e.Start("BASE_PATH=/skeg", "AUTH_KUBERNETES=true", "OIDC_ISSUER_URL="+provider.URL, "OIDC_VOTE_GROUPS=reviewers",
		"OIDC_CLIENT_ID="+fakeoidc.ClientID, "OIDC_CLIENT_SECRET="+fakeoidc.ClientSecret)
	b := newBrowser(t, e, "/skeg")

	b.open("/targets/" + b.id("cart"))
	b.follow(`[href*="/user/oidc"]`)
	b.follow(b.card("cart") + " [value=approve]")
	b.sees(".votes", "reviewer@example.com")
	b.until(`!document.querySelector("#edit, #check")`)

	// A page whose session ends elsewhere goes to the login by itself.
	b.until(`fetch("/skeg/user/logout", {method: "POST", body: new URLSearchParams(new FormData(document.querySelector(".account")))}).then(() => window.ended = true)`)
	b.until(`window.ended || location.pathname == "/skeg/user/login"`)
	e.Vote("approve", b.id("cart")+":1.1.0", "second")
	b.sees("h1", "Log in")

	stranger, err := cluster.ServiceAccount(t.Context(), e.NS, "stranger")
	e.Check(err)
	b.until(fmt.Sprintf(`document.querySelector("[name=token]").value = %q`, stranger.Token))
	b.follow("form:has([name=token]) button")
	b.sees("#error", "there is no target")
}
