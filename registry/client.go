package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/skeg-sh/skeg/internal/kube"
)

// Options are a Client's collaborators. Each may be nil.
type Options struct {
	Secrets *kube.Core // reads ServiceAccounts and pull Secrets
	Clouds  []Cloud
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

// Client reads registries. It never sleeps or retries: a failure goes back to the caller at once.
type Client struct {
	keychain *keychain
	routes   map[string]*route
	timeout  time.Duration
	log      *slog.Logger

	hosts      *cache[string, host]
	sessions   *cache[sessionKey, atomic.Pointer[session]]
	sessionIDs atomic.Uint64
	// What was read is filed under its session, so it is seen only with the credential that read it.
	digests   *cache[contentKey, shared[string]]
	manifests *cache[contentKey, shared[*manifest]]
	configs   *cache[contentKey, shared[*imageConfig]]
	referrers *cache[contentKey, shared[[]v1.Descriptor]]

	scans, requests, failures *prometheus.CounterVec
}

var _ Reader = (*Client)(nil)

type sessionKey struct {
	repository Repository
	login      authn.AuthConfig
	cloud      string // in place of the login, which changes while the identity stays
}

type contentKey struct {
	session uint64
	ref     string
}

// New checks the configuration. It sends no request.
func New(config Config, options Options) (*Client, error) {
	routes, err := config.routes()
	if err != nil {
		return nil, err
	}
	if config.Timeout < 0 {
		return nil, fmt.Errorf("REGISTRY_TIMEOUT: %s is negative", config.Timeout)
	}
	log := cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	keychain, err := newKeychain(config.DockerConfig, options.Secrets, options.Clouds, log)
	if err != nil {
		return nil, err
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(options.Metrics).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	return &Client{
		keychain: keychain, routes: routes, timeout: cmp.Or(config.Timeout, 30*time.Second), log: log,
		hosts:     newCache[string, host](),
		sessions:  newCache[sessionKey, atomic.Pointer[session]](),
		digests:   newCache[contentKey, shared[string]](),
		manifests: newCache[contentKey, shared[*manifest]](),
		configs:   newCache[contentKey, shared[*imageConfig]](),
		referrers: newCache[contentKey, shared[[]v1.Descriptor]](),
		scans:     counter("registries_scanned_total", "Tag lists and tag digests read.", "registry", "image"),
		requests:  counter("skeg_registry_requests_total", "Requests that a registry answered, by status.", "registry", "code"),
		failures:  counter("skeg_registry_errors_total", "Requests that got no answer, a 429 or a server error.", "registry", "reason"),
	}, nil
}

// Hosts reports on each registry in use, sorted by name.
func (c *Client) Hosts() []HostStatus {
	var all []HostStatus
	for _, h := range c.hosts.values() {
		h.mu.Lock()
		all = append(all, h.status)
		h.mu.Unlock()
	}
	slices.SortFunc(all, func(a, b HostStatus) int { return cmp.Compare(a.Host, b.Host) })
	return all
}

func (c *Client) session(repository Repository, with credential) *session {
	h := c.hosts.at(repository.Host(), func(h *host) { h.init(c, repository.Host()) })
	key := sessionKey{repository: repository, login: with.login}
	if with.cloud {
		key = sessionKey{repository: repository, cloud: with.origin}
	}
	for current := c.sessions.at(key, nil); ; {
		old := current.Load()
		if old != nil && old.login == with.login {
			return old
		}
		s := &session{client: c, host: h, id: c.sessionIDs.Add(1), repository: repository, login: with.login}
		if old != nil { // a renewed login keeps what its identity has read
			s.id, s.tags.value = old.id, old.tags.last()
		}
		if current.CompareAndSwap(old, s) {
			return s
		}
	}
}

// read runs an operation with each of the query's credentials until one is let
// in. If none is, it reads them again and tries those that are new.
func read[T any](ctx context.Context, c *Client, q Query, operation func(*session) (T, error)) (T, error) {
	var (
		none    T
		found   credentials
		tried   []*session
		answers []string
		outcome = ErrDenied
	)
	for _, afterRefusal := range []bool{false, true} {
		found = c.keychain.find(ctx, q, afterRefusal)
		if ctx.Err() != nil {
			return none, ctx.Err()
		}
		for _, a := range c.attempts(q.Repository, found.list) {
			if slices.Contains(tried, a.session) {
				continue
			}
			value, err := inTurn(ctx, a.session, operation)
			var refusal *statusError
			if !errors.As(err, &refusal) || !refusal.dependsOnLogin {
				return value, err
			}
			tried, answers = append(tried, a.session), append(answers, a.origin+": "+refusal.answer)
			if errors.Is(err, ErrNotFound) {
				outcome = ErrNotFound
			}
		}
	}
	account := strings.Join(append(answers, found.notes...), "; ")
	if found.incomplete { // a login that could not be read might have been let in
		return none, fmt.Errorf("%s: could not read every credential (%s)", q.Repository, account)
	}
	return none, fmt.Errorf("%s: %w (%s)", q.Repository, outcome, account)
}

func inTurn[T any](ctx context.Context, s *session, operation func(*session) (T, error)) (value T, err error) {
	if !s.grant.Load().live() && !s.hung.Load() {
		leave, err := s.host.enter(ctx, s.host.logins)
		if err != nil {
			return value, err
		}
		defer leave()
	}
	return operation(s)
}

type attempt struct {
	origin  string
	session *session
}

// attempts keeps the credentials' order, but puts last those that were refused
// lately, so that a stale Secret does not cost every poll a request.
func (c *Client) attempts(repository Repository, list []credential) []attempt {
	var likely, refused []attempt
	for _, credential := range list {
		a := attempt{credential.origin, c.session(repository, credential)}
		if a.session.refusedLately() {
			refused = append(refused, a)
		} else {
			likely = append(likely, a)
		}
	}
	return append(likely, refused...)
}
