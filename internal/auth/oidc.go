package auth

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"
)

const (
	// CallbackPath is where the provider sends the browser back, below the base path.
	CallbackPath = "/auth/callback"

	flowCookie   = "skeg_login"
	flowLifetime = 10 * time.Minute
	maxNextBytes = 2048
	// rediscoverAfter spaces the tries while the provider is down.
	rediscoverAfter = 5 * time.Second
)

// oidcProvider finds the provider on first use, so that its outage does not stop Skeg from starting.
type oidcProvider struct {
	config OIDCConfig

	mu      sync.Mutex
	found   *discovery
	failure error
	retry   time.Time
}

type discovery struct {
	client   *http.Client
	verifier *oidc.IDTokenVerifier
	oauth    oauth2.Config
}

func (a *Authenticator) discover(ctx context.Context) (*discovery, error) {
	p := a.oidc
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.found != nil || a.now().Before(p.retry) {
		return p.found, p.failure
	}
	ctx, cancel := shared(ctx)
	defer cancel()
	client := &http.Client{Timeout: reviewTimeout}
	provider, err := oidc.NewProvider(oidc.ClientContext(ctx, client), p.config.Issuer)
	var offered struct {
		Scopes []string `json:"scopes_supported"`
	}
	if err == nil {
		err = provider.Claims(&offered)
	}
	if err != nil {
		p.failure, p.retry = a.unavailable("the OIDC provider could not be read", err), a.now().Add(rediscoverAfter)
		return nil, p.failure
	}
	scopes := p.config.Scopes
	if len(scopes) == 0 {
		scopes = []string{oidc.ScopeOpenID, "profile", "email"}
		// Some providers send groups only if asked, and others refuse a scope that they do not know.
		if slices.Contains(offered.Scopes, "groups") {
			scopes = append(scopes, "groups")
		}
	}
	p.failure, p.found = nil, &discovery{
		client:   client,
		verifier: provider.Verifier(&oidc.Config{ClientID: p.config.ClientID, Now: a.now}),
		oauth:    oauth2.Config{ClientID: p.config.ClientID, ClientSecret: p.config.ClientSecret, Endpoint: provider.Endpoint(), Scopes: scopes},
	}
	return p.found, nil
}

// person is what a verified ID token says.
type person struct {
	Subject string   `json:"subject"`
	Name    string   `json:"name,omitempty"`
	Email   string   `json:"email,omitempty"`
	Groups  []string `json:"groups,omitempty"`
}

func (p *oidcProvider) person(token *oidc.IDToken) (*person, error) {
	var claims map[string]json.RawMessage
	if err := token.Claims(&claims); err != nil || token.Subject == "" {
		return nil, unauthorized("the ID token names no subject")
	}
	who := &person{Subject: token.Subject}
	// ClaimStrings takes one text or a list, and providers send both.
	var groups, email, name jwt.ClaimStrings
	for claim, into := range map[string]*jwt.ClaimStrings{p.config.GroupsClaim: &groups, "email": &email} {
		if raw := claims[claim]; raw != nil && json.Unmarshal(raw, into) != nil {
			return nil, unauthorized("the ID token's claim %q is neither a text nor a list of texts", claim)
		}
	}
	who.Groups = groups
	// Cognito quotes the boolean.
	if strings.Trim(string(claims["email_verified"]), `"`) == "true" && len(email) == 1 {
		who.Email = asEmail(email[0])
	}
	if claim := p.config.UsernameClaim; claim != "" {
		if json.Unmarshal(claims[claim], &name) != nil || len(name) != 1 {
			return nil, unauthorized("the ID token lacks the claim %q, which OIDC_USERNAME_CLAIM names", claim)
		}
		who.Name = name[0]
	}
	return who, nil
}

// identity never takes a name that people may choose for themselves, unless
// told to: they could pose as an approver.
func (p *oidcProvider) identity(who *person) (*Identity, error) {
	subject := "oidc:" + who.Subject
	name := cmp.Or(who.Name, who.Email, subject)
	if err := CheckName(name); err != nil {
		return nil, unauthorized("the ID token's user name cannot be used: %v", err)
	}
	grants := p.config.grants(who)
	if len(grants) == 0 {
		return nil, refusal(http.StatusForbidden, "%s is in no group that has rights in Skeg: ask its administrator", name)
	}
	return &Identity{Name: name, Email: who.Email, Aliases: []string{subject}, Groups: who.Groups, Method: OIDC, Rights: grants}, nil
}

func (a *Authenticator) verifyIDToken(ctx context.Context, raw string) (*person, string, error) {
	provider, err := a.discover(ctx)
	if err != nil {
		return nil, "", err
	}
	token, err := provider.verifier.Verify(ctx, raw)
	if _, expired := errors.AsType[*oidc.TokenExpiredError](err); expired {
		return nil, "", unauthorized("the ID token has expired: log in again")
	} else if err != nil {
		a.log.Debug("an ID token was refused", "error", err)
		return nil, "", unauthorized("the ID token is not valid: it must be signed by the provider, for Skeg's client id")
	}
	who, err := a.oidc.person(token)
	return who, token.Nonce, err
}

func (a *Authenticator) oidcBearer(ctx context.Context, raw string) (*Identity, error) {
	who, _, err := a.verifyIDToken(ctx, raw)
	if err != nil {
		return nil, err
	}
	return a.oidc.identity(who)
}

// flow is a login under way. The browser keeps it, sealed, so strangers cost no memory.
type flow struct {
	State, Nonce, Verifier, Next, Redirect string
	Expires                                time.Time
}

// BeginOIDC returns the provider's address to send the browser to. FinishOIDC gives next back.
func (a *Authenticator) BeginOIDC(w http.ResponseWriter, r *http.Request, next string) (string, error) {
	if a.oidc == nil {
		return "", refusal(http.StatusNotFound, "OIDC is not configured")
	}
	provider, err := a.discover(r.Context())
	if err != nil {
		return "", err
	}
	if !LocalPath(next) || len(next) > maxNextBytes {
		next = ""
	}
	f := flow{
		State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(), Next: next, Expires: a.now().Add(flowLifetime),
		Redirect: cmp.Or(a.config.PublicURL, a.originOf(r)) + a.config.BasePath + CallbackPath,
	}
	sealed, err := seal(derive(a.key, "flow"), f)
	if err != nil {
		return "", err
	}
	a.setCookie(w, r, flowCookie, base64.RawURLEncoding.EncodeToString(sealed), flowLifetime)
	config := provider.oauth
	config.RedirectURL = f.Redirect
	return config.AuthCodeURL(f.State, oidc.Nonce(f.Nonce), oauth2.S256ChallengeOption(f.Verifier)), nil
}

// FinishOIDC takes the provider's answer at CallbackPath and starts a session.
// It returns the path given to BeginOIDC, or nothing if that led off the site.
func (a *Authenticator) FinishOIDC(w http.ResponseWriter, r *http.Request) (next string, err error) {
	if a.oidc == nil {
		return "", refusal(http.StatusNotFound, "OIDC is not configured")
	}
	var f flow
	query := r.URL.Query()
	sealed, err := base64.RawURLEncoding.DecodeString(cookieValue(r, flowCookie))
	if err != nil || unseal(derive(a.key, "flow"), sealed, &f) != nil || a.now().After(f.Expires) || !hmac.Equal([]byte(query.Get("state")), []byte(f.State)) {
		return "", unauthorized("this login was not begun in this browser, or took over %s: start again", flowLifetime)
	}
	a.setCookie(w, r, flowCookie, "", -time.Second)
	if reason := query.Get("error"); reason != "" {
		return "", unauthorized("the OIDC provider refused the login: %.200s", cmp.Or(query.Get("error_description"), reason))
	}
	raw, err := a.exchange(r.Context(), f, query.Get("code"))
	if err != nil {
		return "", err
	}
	found, nonce, err := a.verifyIDToken(r.Context(), raw)
	if err != nil {
		return "", err
	}
	if nonce != f.Nonce {
		return "", unauthorized("the ID token belongs to another login: start again")
	}
	who, err := a.oidc.identity(found)
	if err != nil {
		return "", err
	}
	return f.Next, a.begin(w, r, who, session{Method: OIDC, Person: found})
}

// exchange trades the code for an ID token.
func (a *Authenticator) exchange(ctx context.Context, f flow, code string) (string, error) {
	provider, err := a.discover(ctx)
	if err != nil {
		return "", err
	}
	config := provider.oauth
	config.RedirectURL = f.Redirect
	token, err := config.Exchange(oidc.ClientContext(ctx, provider.client), code, oauth2.VerifierOption(f.Verifier))
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// Its own text may quote the request, client secret included.
		return "", unauthorized("the OIDC provider refused the code (%s %.64s): start again, and if it stays so, check OIDC_CLIENT_SECRET", refused.Response.Status, refused.ErrorCode)
	} else if err != nil {
		return "", a.unavailable("the OIDC provider could not be reached", err)
	}
	raw, _ := token.Extra("id_token").(string)
	return raw, nil
}
