package notify

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/nicholas-fedor/shoutrrr/pkg/format"
	"github.com/nicholas-fedor/shoutrrr/pkg/router"
	"github.com/nicholas-fedor/shoutrrr/pkg/types"
)

// maxPush fits the push services, which take less than chat services do.
const maxPush = 900

// shoutrrrSink names the sink by its scheme and its place among that scheme's
// URLs, which it counts in seen, so that a corrected token keeps the backlog.
func shoutrrrSink(address, timeoutText string, seen map[string]int) (*sink, error) {
	timeout, err := time.ParseDuration(timeoutText)
	if err != nil || timeout <= 0 {
		return nil, fmt.Errorf("SHOUTRRR_TIMEOUT is %q: write a duration such as 10s", timeoutText)
	}
	routes := new(router.ServiceRouter)
	scheme, _, err := routes.ExtractServiceName(address)
	if err != nil || !slices.Contains(routes.ListServices(), scheme) {
		return nil, fmt.Errorf("it is not a URL with one of the schemes %s", strings.Join(slices.Sorted(slices.Values(routes.ListServices())), ", "))
	}
	seen[scheme]++
	limit, escape := maxChat, inert
	switch scheme {
	case "pushover", "twilio", "bark", "join", "wecom":
		limit = maxPush
	case "smtp":
		limit = maxMail
	}

	// Some services log in as they are set up, so that waits for the first message, and is retried with it.
	var service types.Service
	send := func(ctx context.Context, d digest) error {
		if service == nil {
			located, err := within(ctx, timeout, func() (types.Service, error) { return routes.Locate(address) })
			if err != nil {
				return err
			}
			service = located
		}
		params, text, to := types.Params{}, d.text(limit, escape), service
		// A service refuses a parameter that it does not know.
		if slices.Contains(format.GetConfigQueryResolver(format.GetServiceConfig(to)).QueryFields(), types.TitleKey) {
			params.SetTitle(d.title)
		} else {
			text = d.title + "\n" + text
		}
		_, err := within(ctx, timeout, func() (struct{}, error) { return struct{}{}, to.Send(text, &params) })
		if err != nil {
			service = nil // a send that timed out may still be using it
		}
		return err
	}
	return digestSink(fmt.Sprintf("shoutrrr-%s-%d", scheme, seen[scheme]), func(ctx context.Context, d digest) error {
		err := send(ctx, d)
		if _, unreachable := errors.AsType[net.Error](err); err == nil || unreachable {
			return err
		}
		return refusal{error: err, tries: doubtfulTries} // the library does not say whether it may pass
	}), nil
}

// within stops waiting for a call that takes no context.
func within[T any](ctx context.Context, timeout time.Duration, call func() (T, error)) (none T, _ error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
