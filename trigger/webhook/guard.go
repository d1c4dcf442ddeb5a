package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/coreos/go-oidc/v3/oidc"
)

// GoogleKeysURL is where Google publishes the keys behind a push subscription's tokens.
const GoogleKeysURL = "https://www.googleapis.com/oauth2/v3/certs"

// guard tells known senders from anonymous ones.
type guard struct {
	Config
	admin  func(*http.Request) bool
	google *oidc.IDTokenVerifier
}

func newGuard(config Config, options Options) (*guard, error) {
	g := &guard{Config: config, admin: options.Admin}
	if config.PubSubAudience == "" && config.PubSubAccount == "" {
		return g, nil
	}
	// Any Google account can get a token for any audience, so neither is a check without the other.
	if config.PubSubAudience == "" || config.PubSubAccount == "" {
		return nil, errors.New("WEBHOOK_PUBSUB_AUDIENCE and WEBHOOK_PUBSUB_SERVICE_ACCOUNT must be set together")
	}
	g.google = oidc.NewVerifier("https://accounts.google.com", options.GoogleKeys, &oidc.Config{ClientID: config.PubSubAudience})
	return g, nil
}

func (g *guard) requires(route string) bool {
	return g.Authenticated || g.Secret != "" || route == pubSubRoute && g.google != nil
}

// knows checks all that needs no body. The administrator comes last, as a miss there counts as a failed login.
func (g *guard) knows(r *http.Request, route string) bool {
	return g.hasSecret(r) || route == pubSubRoute && g.fromGoogle(r) || g.admin != nil && g.admin(r)
}

func (g *guard) hasSecret(r *http.Request) bool {
	if g.Secret == "" {
		return false
	}
	_, password, _ := r.BasicAuth()
	inURL := r.URL.Query().Get("secret")
	want := sha256.Sum256([]byte(g.Secret)) // hashes are of one length, so timing tells nothing
	return slices.ContainsFunc([]string{
		password, bearer(r), r.Header.Get("Authorization"),
		r.Header.Get("X-Webhook-Secret"), r.Header.Get("X-JFrog-Event-Auth"), r.Header.Get("X-Gitlab-Token"),
		inURL, strings.ReplaceAll(inURL, " ", "+"), // base64 pasted into a URL
	}, func(offered string) bool {
		got := sha256.Sum256([]byte(offered))
		return hmac.Equal(got[:], want[:])
	})
}

func bearer(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

func (g *guard) fromGoogle(r *http.Request) bool {
	if g.google == nil {
		return false
	}
	token, err := g.google.Verify(r.Context(), bearer(r))
	var claims struct {
		Email    string `json:"email"`
		Verified bool   `json:"email_verified"`
	}
	return err == nil && token.Claims(&claims) == nil && claims.Verified && strings.EqualFold(claims.Email, g.PubSubAccount)
}

// signatures are the HMACs that a request offers for its body.
func signatures(header http.Header) (offered [][]byte) {
	for _, name := range []string{"X-Hub-Signature-256", "X-Gitea-Signature", "X-Forgejo-Signature", "X-JFrog-Event-Auth"} {
		if mac, err := hex.DecodeString(strings.TrimPrefix(header.Get(name), "sha256=")); err == nil && len(mac) == sha256.Size {
			offered = append(offered, mac)
		}
	}
	return offered
}

func (g *guard) signed(header http.Header, body []byte) bool {
	if g.Secret == "" {
		return false
	}
	mac := hmac.New(sha256.New, []byte(g.Secret))
	mac.Write(body)
	want := mac.Sum(nil)
	return slices.ContainsFunc(signatures(header), func(offered []byte) bool { return hmac.Equal(offered, want) })
}
