package registry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

const (
	userAgent     = "skeg"
	refusalMemory = 10 * time.Minute
)

// session is one repository, read with one credential.
type session struct {
	client     *Client
	host       *host
	id         uint64
	repository Repository
	login      authn.AuthConfig

	tags   shared[listing]
	grants shared[*grant]
	grant  atomic.Pointer[grant]
	// challenge is set if the repository asks for a login in another way than its host.
	challenge atomic.Pointer[transport.Challenge]

	hung      atomic.Bool  // its last request timed out
	admitted  atomic.Bool  // the repository has answered this credential, so a 404 means what it says
	refusedAt atomic.Int64 // Unix seconds
	pageRoom  atomic.Int64 // the most room that a page of its tags has needed
}

// request is a read below /v2/<repository>/, or of a path from the root.
type request struct {
	method, path, accept string
	limit                int64 // on the body, in bytes
}

func (s *session) refusedLately() bool {
	return time.Since(time.Unix(s.refusedAt.Load(), 0)) < refusalMemory
}

// RoundTrip sends one of the repository's requests.
func (s *session) RoundTrip(req *http.Request) (*http.Response, error) {
	slots := s.host.slots
	if s.hung.Load() {
		slots = s.host.hungSlots
	}
	resp, err := s.host.send(req, slots)
	s.hung.Store(errors.Is(err, context.DeadlineExceeded))
	return resp, err
}

// fetch returns a whole 200 answer, or an error that is safe to show. The caller calls done once it has decoded the body.
func (s *session) fetch(ctx context.Context, r request) (body []byte, header http.Header, done func(), err error) {
	body, header, done, err = s.exchangeInRoom(ctx, r)
	if err == nil {
		s.admitted.Store(true)
		s.refusedAt.Store(0)
		return body, header, done, nil
	}
	err = describe(err)
	var status *statusError
	// A registry without the referrers API may answer that route in any way at all.
	if errors.As(err, &status) && !strings.HasPrefix(r.path, referrersPath) {
		// Many registries answer 404 for what a credential may not see.
		refused := errors.Is(status, ErrDenied) || status.unknownRepository ||
			status.code == http.StatusNotFound && strings.HasPrefix(r.path, tagsPath)
		if refused {
			s.admitted.Store(false)
			s.refusedAt.Store(time.Now().Unix())
		}
		status.dependsOnLogin = refused || status.code == http.StatusNotFound && !s.admitted.Load()
	}
	what, _, _ := strings.Cut(r.path, "?")
	return nil, nil, nil, fmt.Errorf("%s: reading %s: %w", s.repository, what, err)
}

func (s *session) exchange(ctx context.Context, r request) ([]byte, http.Header, error) {
	resp, err := s.authorized(ctx, r)
	if err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()
	if err := transport.CheckError(resp, http.StatusOK); err != nil {
		return nil, nil, err
	}
	if r.method == http.MethodHead {
		return nil, resp.Header, nil
	}
	body, err := readBody(resp, r.limit)
	return body, resp.Header, err
}

// readBody joins an answer's parts only once it has ended, so one without end costs its limit and no copies.
func readBody(resp *http.Response, limit int64) ([]byte, error) {
	const partBytes = 1 << 20
	var parts [][]byte
	for size := int64(0); ; {
		var part bytes.Buffer
		if size == 0 {
			part.Grow(int(min(max(resp.ContentLength, 0), partBytes)) + bytes.MinRead)
		} else {
			part.Grow(partBytes + bytes.MinRead)
		}
		n, err := part.ReadFrom(io.LimitReader(resp.Body, partBytes))
		parts, size = append(parts, part.Bytes()), size+n
		switch {
		case err != nil:
			return nil, err
		case max(size, resp.ContentLength) > limit:
			return nil, tooLargeError(limit)
		case size < partBytes:
			return parts[0], nil
		case n < partBytes:
			return slices.Concat(parts...), nil
		}
	}
}

func (s *session) do(ctx context.Context, r request, address, authorization string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, r.method, address, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", userAgent)
	if r.accept != "" {
		req.Header.Set("Accept", r.accept)
	}
	if authorization != "" {
		req.Header.Set("Authorization", authorization)
	}
	return (&http.Client{Transport: s, CheckRedirect: checkRedirect}).Do(req)
}

// checkRedirect keeps a login from every other host and port.
func checkRedirect(req *http.Request, via []*http.Request) error {
	if len(via) >= 10 {
		return errors.New("stopped after 10 redirects")
	}
	if req.URL.Host != via[0].URL.Host {
		req.Header.Del("Authorization")
	}
	return nil
}
