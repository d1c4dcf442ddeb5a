package registry

import (
	"cmp"
	"context"
	"encoding/base64"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

const challengeLife = 10 * time.Minute

// grant is what lets a session's requests in.
type grant struct {
	challenge        *transport.Challenge
	authorization    string
	issued, renewsAt time.Time
}

func (g *grant) live() bool { return g != nil && time.Now().Before(g.renewsAt) }

// authorized sends a request, and once more after a new login if that could change a refusal.
func (s *session) authorized(ctx context.Context, r request) (*http.Response, error) {
	start := time.Now()
	g := s.grant.Load()
	var err error
	if !g.live() {
		if g, err = s.renew(ctx, g); err != nil {
			return nil, err
		}
	}
	resp, err := s.do(ctx, r, s.address(g, r.path), g.authorization)
	if err != nil || resp.StatusCode != http.StatusUnauthorized && resp.StatusCode != http.StatusForbidden {
		return resp, err
	}
	asked := challengeOf(ctx, resp)
	switch {
	case asked != nil && resp.Request.URL.Host != s.host.name:
		// A vanity name has redirected to another registry, which has no claim to the credential.
		discard(resp)
		if g, err = s.answer(ctx, resp.Request.URL.Host, asked, authn.AuthConfig{}, asked.Parameters["scope"]); err != nil {
			return nil, err
		}
		return s.do(ctx, r, resp.Request.URL.String(), g.authorization)
	case asked != nil && !s.sameChallenge(asked, g.challenge):
		s.challenge.Store(asked)
	case g.issued.After(start) || !isBearer(g.challenge):
		return resp, nil
	}
	discard(resp)
	if g, err = s.renew(ctx, g); err != nil {
		return nil, err
	}
	return s.do(ctx, r, s.address(g, r.path), g.authorization)
}

func (s *session) address(g *grant, path string) string {
	scheme := "https://"
	if g.challenge.Insecure {
		scheme = "http://"
	}
	if strings.HasPrefix(path, "/") {
		return scheme + s.host.name + path
	}
	return scheme + s.host.name + "/v2/" + s.repository.Path() + "/" + path
}

func (s *session) scope() string { return "repository:" + s.repository.Path() + ":pull" }

func (s *session) sameChallenge(asked, known *transport.Challenge) bool {
	scope := asked.Parameters["scope"]
	return strings.EqualFold(asked.Scheme, known.Scheme) && asked.Parameters["realm"] == known.Parameters["realm"] &&
		(scope == "" || scope == s.scope() || scope == known.Parameters["scope"])
}

// renew returns a grant that is newer than the spent one, which may be nil.
func (s *session) renew(ctx context.Context, spent *grant) (*grant, error) {
	var since time.Time
	if spent != nil {
		since = spent.issued
	}
	return s.grants.keep(ctx, since, time.Now(), func(ctx context.Context, _ *grant) (g *grant, err error) {
		// A repository's own challenge is forgotten if it fails, in case the host has moved on.
		if own := s.challenge.Load(); own != nil {
			if g, err = s.answer(ctx, s.host.name, own, s.login, cmp.Or(own.Parameters["scope"], s.scope())); err != nil {
				s.challenge.Store(nil)
			}
		} else if usual, pingErr := s.host.ping(ctx); pingErr != nil {
			return nil, pingErr
		} else {
			g, err = s.answer(ctx, s.host.name, usual, s.login, s.scope())
		}
		if err == nil {
			s.grant.Store(g)
		}
		return g, err
	})
}

// answer meets a host's challenge with a login.
func (s *session) answer(ctx context.Context, asker string, challenge *transport.Challenge, login authn.AuthConfig, scope string) (*grant, error) {
	g, life := &grant{challenge: challenge}, challengeLife
	switch {
	case login.RegistryToken != "":
		g.authorization = "Bearer " + login.RegistryToken
	case isBearer(challenge):
		// The library refuses a token server on a private address, even on another port of the registry's own.
		if realm, err := url.Parse(challenge.Parameters["realm"]); err == nil && realm.Hostname() == hostname(asker) {
			asker = realm.Host
		}
		registry, err := name.NewRegistry(asker)
		if err != nil {
			return nil, err
		}
		token, err := transport.Exchange(ctx, registry, authn.FromConfig(login), s, []string{scope}, challenge)
		if err != nil {
			return nil, &loginError{err}
		}
		g.authorization = "Bearer " + cmp.Or(token.AccessToken, token.Token)
		life = time.Duration(cmp.Or(min(max(token.ExpiresIn, 0), 86400), 60)) * time.Second * 9 / 10
	case login.Username != "" || login.Password != "":
		g.authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte(login.Username+":"+login.Password))
	}
	g.issued = time.Now()
	g.renewsAt = g.issued.Add(life)
	return g, nil
}

func isBearer(challenge *transport.Challenge) bool {
	return strings.EqualFold(challenge.Scheme, "bearer")
}

// ping learns, once for all its repositories, how a host wants to be asked.
func (h *host) ping(ctx context.Context) (*transport.Challenge, error) {
	now := time.Now()
	return h.challenge.keep(ctx, now.Add(-challengeLife), now, func(ctx context.Context, _ *transport.Challenge) (*transport.Challenge, error) {
		registry, err := h.registry()
		if err != nil {
			return nil, err
		}
		challenge, err := transport.Ping(ctx, registry, h)
		if err != nil {
			return nil, &loginError{err}
		}
		return challenge, nil
	})
}

func (h *host) registry() (name.Registry, error) {
	if h.plainHTTP {
		return name.NewRegistry(h.name, name.Insecure)
	}
	return name.NewRegistry(h.name)
}

// challengeOf reads WWW-Authenticate, if there is one. The library parses that
// header only in a ping, so the answer is replayed to one.
func challengeOf(ctx context.Context, resp *http.Response) *transport.Challenge {
	challenge, err := transport.Ping(ctx, name.MustParseReference("replay.invalid/x").Context().Registry, replay{resp})
	if err != nil || challenge.Scheme == "" {
		return nil
	}
	return challenge
}

type replay struct{ of *http.Response }

func (r replay) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: r.of.StatusCode, Header: r.of.Header, Request: r.of.Request, Body: http.NoBody}, nil
}

// discard reads a short body to its end, which frees an HTTP/1.1 connection for reuse.
func discard(resp *http.Response) {
	_, _ = io.CopyN(io.Discard, resp.Body, 64<<10)
	resp.Body.Close()
}
