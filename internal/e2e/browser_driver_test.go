//go:build browser

package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/skeg-sh/skeg/internal/sandbox"
)

// browser is a headless Chromium with one tab. Anything on its console fails the test.
type browser struct {
	*sandbox.Env
	ctx  context.Context
	base string
}

// newBrowser starts $SKEG_CHROMIUM, or chromium from PATH.
func newBrowser(t *testing.T, e *sandbox.Env, prefix string) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(cmp.Or(os.Getenv("SKEG_CHROMIUM"), "chromium")), chromedp.WindowSize(1440, 1000), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	)
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(allocator)
	read := make(chan struct{})
	t.Cleanup(func() { closeTab(); <-read })
	messages := chromedp.Console(ctx)
	go func() {
		defer close(read)
		for m, err := range messages {
			if err != nil {
				return
			}
			// Refusals and restarts are provoked on purpose, but every asset must load.
			if m.Type != chromedp.ConsoleDebug && (m.Source != "network" || strings.Contains(m.URL, "/assets/")) {
				t.Errorf("on the console: %s", m)
			}
		}
	}()
	return &browser{e, ctx, e.Skeg.URL + prefix}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.T.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, sandbox.Patience)
	defer cancel()
	b.Check(chromedp.Do(ctx, steps...))
}

func (b *browser) open(path string) { b.T.Helper(); b.do(chromedp.Navigate(b.base + path)) }

// click uses the mouse, once the page takes clicks.
func (b *browser) click(selector string) {
	b.T.Helper()
	b.until(fmt.Sprintf(`!document.querySelector(".settling") && document.querySelector(%q).checkVisibility()`, selector))
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

// follow clicks, and waits for the page that this leads to.
func (b *browser) follow(selector string) {
	b.T.Helper()
	b.until(`window.left = true`)
	b.click(selector)
	b.until(`!window.left && document.readyState == "complete"`)
}

// fill types over what a field holds.
func (b *browser) fill(selector, text string) {
	b.T.Helper()
	b.until(fmt.Sprintf(`(field => (field.focus(), field.select(), true))(document.querySelector(%q))`, selector))
	b.do(chromedp.KeyEvent(text))
}

func (b *browser) logIn() {
	b.T.Helper()
	b.fill("[name=user]", sandbox.AdminUser)
	b.fill("[name=password]", sandbox.AdminPassword)
	b.follow("form button")
}

// until waits for a JavaScript expression to be true.
func (b *browser) until(expression string) {
	b.T.Helper()
	b.Eventually(func() error {
		ctx, cancel := context.WithTimeout(b.ctx, sandbox.Patience)
		defer cancel()
		holds, err := chromedp.Run(ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		if holds {
			return nil
		}
		page, _ := chromedp.Run(ctx, chromedp.Evaluate[string](`location.href + "\n" + document.body.innerText`))
		return errors.Join(err, fmt.Errorf("%s is not true on %s", expression, strings.Join(strings.Fields(page), " ")))
	})
}

// sees waits for an element with a text.
func (b *browser) sees(selector, text string) {
	b.T.Helper()
	b.until(fmt.Sprintf(`[...document.querySelectorAll(%q)].some(e => e.textContent.replace(/\s+/g, " ").includes(%q))`, selector, text))
}

func (b *browser) prefer(scheme string) {
	b.T.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	b.Check(err)
}

func (b *browser) disableScripts() {
	b.T.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true})
	b.Check(err)
}
