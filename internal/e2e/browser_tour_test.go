//go:build browser

package e2e

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/skeg-sh/skeg/internal/journal"
	"github.com/skeg-sh/skeg/internal/sandbox"
	"github.com/skeg-sh/skeg/internal/sandbox/fakeregistry"
	"github.com/skeg-sh/skeg/internal/store"
	"github.com/skeg-sh/skeg/internal/target"
)

// tourPast writes two weeks of history for the chart.
func tourPast(e *sandbox.Env, id target.ID) {
	s, err := store.Open(e.Skeg.DataDir, slog.New(slog.DiscardHandler))
	e.Check(err)
	defer s.Close()
	past := journal.New(s)
	for day, updates := range []int{4, 7, 9, 5, 8, 2, 1, 6, 11, 8, 10, 7, 3} {
		for i := range updates {
			entry := journal.Entry{Time: time.Now().AddDate(0, 0, day-13), Target: id, Action: journal.Healthy, Message: fmt.Sprintf("0.%d.%d is healthy", day, i)}
			if (day*3+i)%17 == 16 {
				entry.Action, entry.Message = journal.Failed, fmt.Sprintf("0.%d.%d failed its rollout: CrashLoopBackOff", day, i)
			}
			e.Check(past.Add(entry))
		}
	}
}

// tourCluster has a target in every state.
func tourCluster(e *sandbox.Env, readableNames bool) (shop, platform *sandbox.Env) {
	namespace := func(name string) *sandbox.Env {
		if !readableNames {
			return e.In(e.NewNamespace())
		}
		e.Check(cluster.CreateNamespace(e.T.Context(), name))
		return e.In(name)
	}
	shop, platform = namespace("shop"), namespace("platform")
	shop.RunPods().SetFate("4.2.0", sandbox.CrashLoop)
	deploy := func(in *sandbox.Env, name, tags string, settings ...string) {
		for tag := range strings.FieldsSeq(tags) {
			e.Registry.PushImage(name, tag, fakeregistry.Image{Labels: map[string]string{
				"org.opencontainers.image.source": "https://example.com/code/" + name, "org.opencontainers.image.revision": "9f2c41d7be03a6e15c88",
			}})
		}
		in.Deploy(name, strings.Fields(tags)[0], sandbox.Settings(append(settings, "trigger=poll")...))
	}
	deploy(shop, "cart", "1.4.2 1.3.0 1.4.0 1.4.3 1.5.0 1.6.0-rc.1 2.0.0 latest", "policy=minor", "approvals=2", "releaseNotes=https://example.com/cart/releases")
	deploy(shop, "payments", "3.8.0 3.8.1", "policy=patch", "approvals=1", "approvers=group:payments")
	deploy(shop, "checkout", "4.1.7 4.2.0", "policy=minor", "rollback=true", "rolloutTimeout=3s")
	deploy(shop, "storefront", "7.11.0 7.12.0", "policy=minor")
	deploy(shop, "catalog", "2.3.1 2.4.0", "policy=minor", "minAge=3d")
	deploy(platform, "gateway", "1.27.3 1.28.0", "policy=minr")
	deploy(platform, "mailer", "0.9.4 0.10.0", "policy=major", "mode=notify")
	deploy(platform, "search", "8.15.2", "policy=patch")
	deploy(platform, "opentelemetry-collector-for-the-european-edge-locations", "main-20300131-0f3a9c1d7e5b2a48c6d0e9f1a3b5c7d9e1f20304", "policy=glob:main-*-*")
	e.Registry.Push("wiki", "5.2.0", "5.3.0")
	shop.Install("wiki", sandbox.Chart(e.Registry.Name("wiki"), "5.2.0", "policy: minor, trigger: poll, approvals: 1"))
	deploy(platform, "redis", "7.4.1 7.4.2")
	tourPast(e, target.NewID(target.Deployment, shop.NS, "storefront"))
	e.Start("HELM3_PROVIDER=true", "RESTRICTED_NAMESPACE=", "WATCH_NAMESPACES="+shop.NS+","+platform.NS)
	e.Vote("approve", "deployment/"+shop.NS+"/cart:1.5.0", "ops@example.com")
	return shop, platform
}

// TestBrowserTour opens every page wide and narrow, light and dark. With
// SKEG_SCREENSHOTS set to a folder, it leaves a picture of each there.
func TestBrowserTour(t *testing.T) {
	folder := os.Getenv("SKEG_SCREENSHOTS")
	e := cluster.NewEnv(t)
	shop, platform := tourCluster(e, folder != "")
	b := newBrowser(t, e, "")
	look := func(name string) {
		t.Helper()
		for size, width := range map[string]int64{"wide": 1440, "medium": 900, "narrow": 375} {
			b.do(chromedp.EmulateViewport(width, 1016))
			b.until(fmt.Sprintf(`document.documentElement.scrollWidth <= %d && !document.querySelector("[data-source]")`, width))
			b.until(`[...document.querySelectorAll("input:not([type=hidden]), select, textarea, button")].every(e => e.ariaLabel || e.labels.length || e.textContent.trim())`)
			for _, scheme := range []string{"light", "dark"} {
				b.prefer(scheme)
				if folder != "" {
					picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
					b.Check(err)
					b.Check(os.WriteFile(filepath.Join(folder, name+"-"+size+"-"+scheme+".png"), picture, 0o600))
				}
			}
		}
	}
	b.open("/")
	look("login")
	b.logIn()
	b.sees(`tr[id$="/checkout"] .badge`, "Held")
	inShop, inPlatform := "/targets/deployment/"+shop.NS, "/targets/deployment/"+platform.NS
	for _, page := range []struct{ name, path, text string }{
		{"overview", "/dashboard", "Needs a vote"},
		{"no-match", "/dashboard?q=redis", "No target matches"},
		{"waiting", inShop + "/cart", "waiting for votes"},
		{"failed", inShop + "/checkout", "Rolled back"},
		{"healthy", inShop + "/storefront", "7.12.0"},
		{"blocked", inPlatform + "/gateway", "minr"},
		{"unmanaged", inPlatform + "/redis", "Enrol"},
		{"release", "/targets/release/" + shop.NS + "/wiki", "keel: block"},
		{"long-names", inPlatform + "/opentelemetry-collector-for-the-european-edge-locations", "running now"},
		{"editor", inShop + "/cart/settings", "Chosen"},
		{"approvals", "/approvals", "https://example.com/code/cart"},
		{"images", "/tracked-images", "Answering"},
		{"audit", "/audit-logs?since=12h", "ops@example.com"},
		{"mistyped", inShop + "/crat", "Open cart"},
	} {
		b.open(page.path)
		b.sees("main", page.text)
		b.sees(".pulse", "Live")
		look(page.name)
	}
	b.open(inShop + "/storefront")
	b.click("#ask-rollback")
	look("rollback")
	b.open("/approvals")
	b.click("#all")
	b.fill("#bulk textarea", "Part of this week's release")
	look("many-votes")
}
