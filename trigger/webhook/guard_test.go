package webhook

import (
	"crypto"
	"crypto/hmac"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/golang-jwt/jwt/v5"
	"github.com/gorilla/mux"

	"github.com/skeg-sh/skeg/internal/auth"
	"github.com/skeg-sh/skeg/internal/store"
)

const secret = "a+secret/for=webhooks"

func basic(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

// unlimited knows the administrator's password, if there is one, and limits nobody.
type unlimited struct{ password string }

func (u unlimited) Admin(r *http.Request) error {
	if u.password == "" || r.Header.Get("Authorization") != basic("admin", u.password) {
		return auth.ErrNoLogin
	}
	return nil
}

func (unlimited) CountSecret(*http.Request, []string, bool) error { return nil }

type proof struct{ query, header, value string }

// proofs are all the ways in which a sender can show that it knows a secret.
func proofs(secret, body string) []proof {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(body))
	signature := fmt.Sprintf("%x", mac.Sum(nil))
	return []proof{
		{"?secret=" + url.QueryEscape(secret), "Accept", "*/*"},
		{"?secret=" + secret, "Accept", "*/*"},
		{"", "Authorization", secret},
		{"", "Authorization", "Bearer " + secret},
		{"", "Authorization", basic("anyone", secret)},
		{"", "X-Webhook-Secret", secret},
		{"", "X-Gitlab-Token", secret},
		{"", "X-JFrog-Event-Auth", secret},
		{"", "X-JFrog-Event-Auth", signature},
		{"", "X-Hub-Signature-256", "sha256=" + signature},
		{"", "X-Gitea-Signature", signature},
		{"", "X-Forgejo-Signature", signature},
	}
}

func TestSecretSecuresEveryRoute(t *testing.T) {
	r := newReceiver(t, Config{Secret: secret}, Options{Logins: unlimited{"password"}})
	for _, s := range samples {
		body := sample(t, s.file)
		for _, p := range append(proofs(secret, body), proof{"", "Authorization", basic("admin", "password")}) {
			if answer := r.post(s.route+p.query, body, p.header, p.value); answer.Code != 200 || s.want != "" && !r.pushes[0].Authenticated {
				t.Errorf("%s with %v: %d, %+v", s.file, p, answer.Code, r.pushes)
			}
		}
		for _, p := range append(proofs("wrong", body), proofs("", body)...) {
			if answer := r.post(s.route+p.query, body, p.header, p.value); answer.Code != 401 || r.pushes != nil {
				t.Errorf("%s with %v: %d, %+v", s.file, p, answer.Code, r.pushes)
			}
		}
	}
}

func TestSignatureCoversTheBodyAndComesBeforeParsing(t *testing.T) {
	r := newReceiver(t, Config{Secret: secret}, Options{})
	for _, p := range proofs(secret, sample(t, "native"))[8:] {
		for _, body := range []string{`{"name":"other","tag":"1"}`, `{`} {
			if answer := r.post("native", body, p.header, p.value); answer.Code != 401 {
				t.Errorf("%s for another body: %d", p.header, answer.Code)
			}
		}
	}
}

func TestAuthenticatedWebhooksFailClosed(t *testing.T) {
	r := newReceiver(t, Config{Authenticated: true}, Options{})
	for _, s := range senders(Config{}) {
		for _, p := range append(proofs("", "{"), proof{"", "Authorization", basic("admin", "password")}) {
			if answer := r.post(s.route+p.query, "{", p.header, p.value); answer.Code != 401 {
				t.Errorf("%s with %v: %d", s.route, p, answer.Code)
			}
		}
	}
}

func TestGuessingIsLimited(t *testing.T) {
	st, err := store.Open(t.TempDir(), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer st.Close()
	body := sample(t, "native")
	// try answers the right proof after ten wrong ones, and one that is limited.
	try := func(config Config, right string, form int) int {
		logins, err := auth.New(auth.Config{User: "anyone", Password: "password"}, auth.Options{Store: st, Log: slog.New(slog.DiscardHandler), Now: func() time.Time { return time.Unix(1, 0) }})
		if err != nil {
			t.Fatal(err)
		}
		r := newReceiver(t, config, Options{Logins: logins})
		for i := range 11 {
			p := proofs(fmt.Sprint("guess", i), body)[form]
			answer := r.post("native"+p.query, body, p.header, p.value)
			if got := fmt.Sprint(answer.Code, answer.Header()["Retry-After"]); i < 10 && got != "401 []" || i == 10 && got != "429 [6]" {
				t.Errorf("guess %d as %v: %s", i, p, got)
			}
		}
		p := proofs(right, body)[form]
		return r.post("native"+p.query, body, p.header, p.value).Code
	}
	long := strings.Repeat("x", unguessable)
	for form, p := range proofs(secret, body) {
		if short, long := try(Config{Secret: secret}, secret, form), try(Config{Secret: long}, long, form); short != 429 || long != 200 {
			t.Errorf("as %v, a short secret gets %d and a long one %d", p, short, long)
		}
	}
	const asPassword = 4
	if code := try(Config{Authenticated: true}, "password", asPassword); code != 429 {
		t.Errorf("the administrator's password gets %d", code)
	}
}

func TestLoginCountsWhereItIsNotRequired(t *testing.T) {
	r := newReceiver(t, Config{}, Options{Logins: unlimited{"password"}})
	for password, want := range map[string]bool{"password": true, "wrong": false} {
		answer := r.post("native", sample(t, "native"), "Authorization", basic("admin", password))
		if answer.Code != 200 || r.pushes[0].Authenticated != want {
			t.Errorf("%s: %d, %+v", password, answer.Code, r.pushes)
		}
	}
}

func TestPushSubscriptionToken(t *testing.T) {
	google, _ := rsa.GenerateKey(rand.Reader, 2048)
	stranger, _ := rsa.GenerateKey(rand.Reader, 2048)
	config := Config{PubSubAudience: "https://skeg.example", PubSubAccount: "push@example.com"}
	options := Options{GoogleKeys: &oidc.StaticKeySet{PublicKeys: []crypto.PublicKey{google.Public()}}}
	token := func(key *rsa.PrivateKey, change jwt.MapClaims) string {
		claims := jwt.MapClaims{
			"iss": "https://accounts.google.com", "aud": config.PubSubAudience, "exp": time.Now().Add(time.Hour).Unix(),
			"email": config.PubSubAccount, "email_verified": true,
		}
		maps.Copy(claims, change)
		signed, err := jwt.NewWithClaims(jwt.SigningMethodRS256, claims).SignedString(key)
		if err != nil {
			t.Fatal(err)
		}
		return "Bearer " + signed
	}
	r, body := newReceiver(t, config, options), sample(t, "gar-pubsub-push")
	if answer := r.post("pubsub", body, "Authorization", token(google, nil)); answer.Code != 200 || !r.pushes[0].Authenticated {
		t.Errorf("a good token: %d, %+v", answer.Code, r.pushes)
	}
	if answer := r.post("native", sample(t, "native"), "Authorization", token(google, nil)); answer.Code != 200 || r.pushes[0].Authenticated {
		t.Errorf("the token on another route: %d, %+v", answer.Code, r.pushes)
	}
	for name, authorization := range map[string]string{
		"none":       "",
		"forged":     token(stranger, nil),
		"audience":   token(google, jwt.MapClaims{"aud": "https://other.example"}),
		"account":    token(google, jwt.MapClaims{"email": "other@example.com"}),
		"unverified": token(google, jwt.MapClaims{"email_verified": false}),
		"issuer":     token(google, jwt.MapClaims{"iss": "https://other.example"}),
		"expired":    token(google, jwt.MapClaims{"exp": 1}),
	} {
		if answer := r.post("pubsub", body, "Authorization", authorization); answer.Code != 401 {
			t.Errorf("%s: %d", name, answer.Code)
		}
	}
	if Mount(mux.NewRouter(), Config{PubSubAudience: "https://skeg.example"}, options) == nil {
		t.Error("an audience without an account was accepted")
	}
}
