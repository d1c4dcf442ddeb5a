package registry

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"golang.org/x/sync/semaphore"

	"github.com/skeg-sh/skeg/internal/backoff"
)

const (
	inFlight = 64
	// A request holds its slot for four times the host's usual latency, within these bounds.
	minLease, maxLease = 100 * time.Millisecond, 2 * time.Second
	// firstBackoff is the wait after a 429 without Retry-After. It doubles with each that follows.
	firstBackoff = 2 * time.Second
)

// HostStatus is how a registry has been answering.
type HostStatus struct {
	Host         string
	Requests     int64
	LastAnswer   time.Time
	LastError    string
	LastErrorAt  time.Time
	LimitedUntil time.Time
	// RateLimit and RateRemaining are the pull quota that the host last announced. RateLimit is zero if it never has.
	RateLimit, RateRemaining int
}

// host paces the requests to one registry.
type host struct {
	client *Client
	name   string
	*route
	challenge shared[*transport.Challenge]
	// Repositories that hung last time queue apart, so that they delay only each other.
	slots, hungSlots chan struct{}
	// logins is for reads that start with one. At start-up that is all of them, and
	// a caller waiting here costs a third of the memory of a read waiting for a slot.
	logins chan struct{}
	// room is for the bytes of large answers.
	room *semaphore.Weighted

	mu      sync.Mutex // guards the rest
	status  HostStatus
	latency time.Duration // a moving average
	limits  int           // the 429s in a row
}

func (h *host) init(c *Client, name string) {
	h.client, h.name, h.status.Host = c, name, name
	h.route = cmp.Or(c.routes[canonicalHost(name)], c.routes[""])
	h.slots, h.hungSlots = make(chan struct{}, inFlight), make(chan struct{}, inFlight)
	h.logins = make(chan struct{}, inFlight)
	h.room = semaphore.NewWeighted(hostRoom)
}

// RoundTrip sends a request that belongs to no repository.
func (h *host) RoundTrip(req *http.Request) (*http.Response, error) { return h.send(req, h.slots) }

// enter waits for a slot, and holds it until leave is called or the work turns out slow.
func (h *host) enter(ctx context.Context, slots chan struct{}) (leave func(), err error) {
	select {
	case slots <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	h.mu.Lock()
	lease := min(max(4*h.latency, minLease), maxLease)
	h.mu.Unlock()
	expiry := time.AfterFunc(lease, func() { <-slots })
	return func() {
		if expiry.Stop() {
			<-slots
		}
	}, nil
}

// send makes one request, which keeps its slot until the body is closed.
func (h *host) send(req *http.Request, slots chan struct{}) (*http.Response, error) {
	if err := h.mayVisit(req.URL); err != nil {
		return nil, err
	}
	leave, err := h.enter(req.Context(), slots)
	if err != nil {
		return nil, err
	}
	if err := h.admit(); err != nil {
		leave()
		return nil, err
	}
	ctx, cancel := context.WithTimeout(req.Context(), h.client.timeout)
	finish := func() { cancel(); leave() }
	start := time.Now()
	resp, err := h.transport.RoundTrip(req.WithContext(ctx))
	if err != nil {
		if ctx.Err() == context.DeadlineExceeded {
			err = fmt.Errorf("no answer within %s: %w", h.client.timeout, ctx.Err())
		}
		finish()
		if req.Context().Err() != context.Canceled {
			h.fail("unreachable", err.Error())
		}
		return nil, err
	}
	resp.Body = closeHook{resp.Body, finish}
	if err := h.observe(resp, time.Since(start)); err != nil {
		resp.Body.Close()
		return nil, err
	}
	return resp, nil
}

// mayVisit judges where a registry's redirects and challenges lead.
func (h *host) mayVisit(address *url.URL) error {
	if address.Scheme != "https" && !h.plainHTTP {
		return fmt.Errorf("plain HTTP is refused unless REGISTRY_HTTP_HOSTS lists %s", h.name)
	}
	if address.Hostname() == hostname(h.name) {
		return nil
	}
	if ip, err := netip.ParseAddr(address.Hostname()); err == nil && !ip.IsGlobalUnicast() {
		return fmt.Errorf("refused to be sent on to the local address %s", ip)
	}
	return nil
}

func hostname(host string) string { return (&url.URL{Host: host}).Hostname() }

type closeHook struct {
	io.ReadCloser
	after func()
}

func (c closeHook) Close() error {
	defer c.after()
	return c.ReadCloser.Close()
}

func (h *host) admit() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Now().Before(h.status.LimitedUntil) {
		return &RateLimitError{Host: h.name, Until: h.status.LimitedUntil}
	}
	h.status.Requests++
	return nil
}

// observe records an answer, and turns a 429 into an error.
func (h *host) observe(resp *http.Response, took time.Duration) error {
	h.client.requests.WithLabelValues(h.name, strconv.Itoa(resp.StatusCode)).Inc()
	h.mu.Lock()
	h.status.LastAnswer = time.Now()
	h.latency += (min(took, maxLease) - h.latency) / 8
	if limit := quota(resp.Header.Get("Ratelimit-Limit")); limit > 0 {
		h.status.RateLimit, h.status.RateRemaining = limit, quota(resp.Header.Get("Ratelimit-Remaining"))
	}
	h.mu.Unlock()
	if resp.StatusCode == http.StatusTooManyRequests {
		err := &RateLimitError{Host: h.name, Until: h.limit(resp.Header)}
		h.fail("rate_limited", err.Error())
		return err
	}
	if resp.StatusCode >= 500 {
		h.fail("server_error", statusText(resp.StatusCode))
	}
	return nil
}

// quota reads Docker Hub's "100;w=21600".
func quota(header string) int {
	if header == "" {
		return 0
	}
	count, _, _ := strings.Cut(header, ";")
	n, _ := strconv.Atoi(count)
	return n
}

// limit closes the host after a 429, and returns when it opens again.
func (h *host) limit(header http.Header) time.Time {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	// Requests that were in flight together count as one refusal.
	if open := now.Sub(h.status.LimitedUntil); open >= 0 {
		if open > 2*time.Minute {
			h.limits = 0
		}
		h.limits++
		defer func() {
			h.client.log.Warn("registry is limiting requests", "registry", h.name, "until", h.status.LimitedUntil)
		}()
	}
	wait, asked := backoff.Asked(header)
	if !asked {
		wait = backoff.Delay(firstBackoff, h.limits, 0)
	}
	if until := now.Add(max(wait, time.Second)); until.After(h.status.LimitedUntil) {
		h.status.LimitedUntil = until
	}
	return h.status.LimitedUntil
}

func (h *host) fail(reason, message string) {
	h.client.failures.WithLabelValues(h.name, reason).Inc()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.status.LastError, h.status.LastErrorAt = message, time.Now()
}
