// Package fakeoidc is an OpenID Connect provider for tests. It logs in whoever
// it is told to, and checks the client secret, the redirect address and PKCE.
package fakeoidc

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"
)

// The one client that the provider knows.
const (
	ClientID     = "skeg"
	ClientSecret = "client-secret"
)

// Claims are those of an ID token.
type Claims = jwt.MapClaims

// Provider is a running provider, whose issuer is its URL.
type Provider struct {
	*httptest.Server
	// Down makes every request fail.
	Down atomic.Bool

	t   testing.TB
	key *ecdsa.PrivateKey

	mu    sync.Mutex
	user  Claims
	codes map[string]url.Values
}

// Start runs a provider until the test ends.
func Start(t testing.TB) *Provider {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	p := &Provider{t: t, key: key, codes: map[string]url.Values{}}
	p.Server = httptest.NewServer(http.HandlerFunc(p.serve))
	t.Cleanup(p.Close)
	return p
}

// LogIn sets who the next browser turns out to be.
func (p *Provider) LogIn(user Claims) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.user = user
}

// Token signs an ID token. Later claims override earlier ones, and the defaults.
func (p *Provider) Token(claims ...Claims) string {
	all := Claims{"iss": p.URL, "aud": ClientID, "sub": "subject", "exp": time.Now().Add(time.Hour).Unix()}
	for _, c := range claims {
		maps.Copy(all, c)
	}
	token, err := jwt.NewWithClaims(jwt.SigningMethodES256, all).SignedString(p.key)
	if err != nil {
		p.t.Error(err)
	}
	return token
}

func (p *Provider) serve(w http.ResponseWriter, r *http.Request) {
	if p.Down.Load() {
		http.Error(w, "down", http.StatusBadGateway)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	var answer Claims
	switch r.URL.Path {
	case "/.well-known/openid-configuration":
		answer = Claims{
			"issuer": p.URL, "authorization_endpoint": p.URL + "/authorize", "token_endpoint": p.URL + "/token", "jwks_uri": p.URL + "/keys",
			"id_token_signing_alg_values_supported": []string{"ES256"}, "scopes_supported": []string{"openid", "email", "profile", "groups"},
		}
	case "/keys":
		point, _ := p.key.PublicKey.Bytes() // the key is valid
		encode := base64.RawURLEncoding.EncodeToString
		answer = Claims{"keys": []Claims{{"kty": "EC", "crv": "P-256", "alg": "ES256", "x": encode(point[1:33]), "y": encode(point[33:])}}}
	case "/authorize":
		query, code := r.URL.Query(), rand.Text()
		p.codes[code] = query
		http.Redirect(w, r, query.Get("redirect_uri")+"?"+url.Values{"code": {code}, "state": {query.Get("state")}}.Encode(), http.StatusFound)
		return
	case "/token":
		asked := p.codes[r.FormValue("code")]
		id, secret, _ := r.BasicAuth()
		if id != ClientID || secret != ClientSecret || asked.Get("redirect_uri") != r.FormValue("redirect_uri") ||
			asked.Get("code_challenge") != oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) {
			w.WriteHeader(http.StatusBadRequest)
			answer = Claims{"error": "invalid_grant"}
			break
		}
		delete(p.codes, r.FormValue("code"))
		answer = Claims{"access_token": "opaque", "token_type": "Bearer", "id_token": p.Token(Claims{"nonce": asked.Get("nonce")}, p.user)}
	}
	_ = json.NewEncoder(w).Encode(answer) // fails only if the client has left
}
