package webhook

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"strings"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/skeg-sh/skeg/internal/auth"
)

// GoogleKeysURL is where Google publishes the keys behind a push subscription's tokens.
const GoogleKeysURL = "https://www.googleapis.com/oauth2/v3/certs"

// unguessable is the length from which a secret needs no rate limit, so that strangers cannot hold up its senders.
const unguessable = 32

var errUnauthorized = &auth.Error{Status: http.StatusUnauthorized, Message: "this webhook needs WEBHOOK_SECRET or the administrator's login"}

// Logins checks the administrator's login, and limits guessing.
type Logins interface {
	Admin(*http.Request) error
	CountSecret(r *http.Request, offered []string, right bool) error
}

// guard tells known senders from anonymous ones.
type guard struct {
	Config
	logins Logins
	google *oidc.IDTokenVerifier
}

func newGuard(config Config, options Options) (*guard, error) {
	g := &guard{Config: config, logins: options.Logins}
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

// check returns nil for a known sender. The administrator comes last, as a miss there counts as a failed login.
func (g *guard) check(r *http.Request, route string, body []byte) error {
	offered, right := g.offers(r, body)
	switch {
	case right && len(g.Secret) >= unguessable:
		return nil
	case right:
		return g.logins.CountSecret(r, offered, true)
	case route == pubSubRoute && g.fromGoogle(r):
		return nil
	}
	err := g.logins.Admin(r)
	if err == nil {
		return nil
	}
	if len(offered) > 0 {
		err = cmp.Or(g.logins.CountSecret(r, offered, false), err)
	}
	if status := auth.Status(err); status == http.StatusUnauthorized || status == http.StatusForbidden {
		return errUnauthorized
	}
	return err
}

// offers lists what a request gives as the secret or as its body's signature, and reports whether any is right.
func (g *guard) offers(r *http.Request, body []byte) (offered []string, right bool) {
	if g.Secret == "" {
		return nil, false
	}
	try := func(want string, texts ...string) {
		wanted := sha256.Sum256([]byte(want)) // hashes are of one length, so timing tells nothing
		for _, text := range texts {
			if got := sha256.Sum256([]byte(text)); text != "" {
				offered, right = append(offered, text), right || hmac.Equal(got[:], wanted[:])
			}
		}
	}
	_, password, _ := r.BasicAuth()
	token, _ := auth.BearerToken(r)
	inURL := r.URL.Query().Get("secret")
	try(g.Secret, password, token, r.Header.Get("Authorization"),
		r.Header.Get("X-Webhook-Secret"), r.Header.Get("X-JFrog-Event-Auth"), r.Header.Get("X-Gitlab-Token"),
		inURL, strings.ReplaceAll(inURL, " ", "+")) // base64 pasted into a URL

	mac := hmac.New(sha256.New, []byte(g.Secret))
	mac.Write(body)
	signature := hex.EncodeToString(mac.Sum(nil))
	for _, name := range []string{"X-Hub-Signature-256", "X-Gitea-Signature", "X-Forgejo-Signature", "X-JFrog-Event-Auth"} {
		try(signature, strings.TrimPrefix(strings.ToLower(r.Header.Get(name)), "sha256="))
	}
	return offered, right
}

func (g *guard) fromGoogle(r *http.Request) bool {
	if g.google == nil {
		return false
	}
	raw, _ := auth.BearerToken(r)
	token, err := g.google.Verify(r.Context(), raw)
	var claims struct {
		Email    string `json:"email"`
		Verified bool   `json:"email_verified"`
	}
	return err == nil && token.Claims(&claims) == nil && claims.Verified && strings.EqualFold(claims.Email, g.PubSubAccount)
}
