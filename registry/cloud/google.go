package cloud

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"regexp"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"golang.org/x/oauth2"
	googleauth "golang.org/x/oauth2/google"
)

var googleHost = regexp.MustCompile(`^(([a-z0-9-]+\.)*gcr\.io|([a-z0-9-]+\.)+pkg\.dev)$`)

// IsGoogle reports whether a host is Artifact Registry's or Container Registry's.
func IsGoogle(host string) bool { return googleHost.MatchString(host) }

type google struct {
	keyFile string
	tokens  oauth2.TokenSource
}

func (*google) Name() string            { return "Google Cloud" }
func (*google) Serves(host string) bool { return IsGoogle(host) }

func (g *google) Login(context.Context, string) (login authn.AuthConfig, err error) {
	if g.keyFile != "" {
		key, err := os.ReadFile(g.keyFile)
		if err != nil {
			return login, err
		}
		// The registry takes a service account's key as it is. Other kinds of file need an exchange.
		var file struct{ Type string }
		if json.Unmarshal(key, &file) == nil && file.Type == "service_account" {
			return authn.AuthConfig{Username: "_json_key", Password: string(key)}, nil
		}
	}
	token, err := g.tokens.Token()
	if err != nil {
		return login, err
	}
	return authn.AuthConfig{Username: "oauth2accesstoken", Password: token.AccessToken}, nil
}

// GoogleTokens gives tokens of Google's default credentials. It looks for those
// at the first use, and again after a failure.
func GoogleTokens() oauth2.TokenSource {
	return &lazyTokens{find: func() (oauth2.TokenSource, error) {
		ctx := context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: 10 * time.Second})
		return googleauth.DefaultTokenSource(ctx, "https://www.googleapis.com/auth/cloud-platform")
	}}
}

type lazyTokens struct {
	find   func() (oauth2.TokenSource, error)
	mu     sync.Mutex
	source oauth2.TokenSource
}

func (l *lazyTokens) Token() (token *oauth2.Token, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.source == nil {
		if l.source, err = l.find(); err != nil {
			return nil, err
		}
	}
	if token, err = l.source.Token(); err != nil {
		l.source = nil // the file may have been replaced
	}
	return token, err
}
