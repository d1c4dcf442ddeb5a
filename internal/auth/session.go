package auth

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/skeg-sh/skeg/internal/store"
)

const (
	// CSRFField and CSRFHeader are where a request may carry Identity.CSRF.
	CSRFField  = "csrf"
	CSRFHeader = "X-CSRF-Token"

	sessionCookie   = "skeg_session"
	sessionsPerUser = 20
	maxFormBytes    = 1 << 20

	sessions store.Table[storedSession] = "sessions"
)

// session is what a cookie stands for. Rights are worked out anew on each request.
type session struct {
	Method Method  `json:"method"`
	Person *person `json:"person,omitempty"`
	// Token is a Kubernetes token, whose expiry or revocation ends the session too.
	Token string `json:"token,omitempty"`
}

// storedSession can be opened only with the cookie, so a backup holds no login.
type storedSession struct {
	Owner   string    `json:"owner"`
	Expires time.Time `json:"expires"`
	Sealed  []byte    `json:"sealed"`
}

// LoginPassword starts a browser session for the administrator.
func (a *Authenticator) LoginPassword(w http.ResponseWriter, r *http.Request, user, password string) error {
	if err := a.SameOrigin(r); err != nil {
		return err
	}
	who, err := a.CheckPassword(r, user, password)
	if err != nil {
		return err
	}
	a.markDevice(w, r)
	return a.begin(w, r, who, session{Method: Basic})
}

// LoginToken starts a browser session with a Kubernetes token.
func (a *Authenticator) LoginToken(w http.ResponseWriter, r *http.Request, token string) error {
	if err := a.SameOrigin(r); err != nil {
		return err
	}
	token = strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(token), "Bearer "))
	who, err := a.kubernetesBearer(r, token)
	if err != nil {
		return err
	}
	return a.begin(w, r, who, session{Method: Kubernetes, Token: token})
}

// Logout ends the request's session, if it has one, also for any copy of its cookie.
func (a *Authenticator) Logout(w http.ResponseWriter, r *http.Request) error {
	secret := cookieValue(r, sessionCookie)
	if secret == "" {
		return nil
	}
	a.setCookie(w, r, sessionCookie, "", -time.Second)
	if err := a.store.Write(func(tx *bolt.Tx) error { return sessions.Delete(tx, a.sessionKey(secret)) }); err != nil {
		return a.unavailable("the session could not be ended", err)
	}
	return nil
}

func (a *Authenticator) begin(w http.ResponseWriter, r *http.Request, who *Identity, s session) error {
	secret, now := rand.Text(), a.now()
	sealed, err := seal(derive(a.key, "session", secret), s)
	if err != nil {
		return err
	}
	stored := &storedSession{Owner: string(who.Method) + ":" + who.Name, Expires: now.Add(Lifetime), Sealed: sealed}
	err = a.store.Write(func(tx *bolt.Tx) error {
		if err := pruneSessions(tx, stored.Owner, now); err != nil {
			return err
		}
		return sessions.Put(tx, a.sessionKey(secret), stored)
	})
	if err != nil {
		return a.unavailable("the session could not be stored", err)
	}
	a.setCookie(w, r, sessionCookie, secret, Lifetime)
	return nil
}

// pruneSessions drops those that have expired, and makes room for one more of the owner's.
func pruneSessions(tx *bolt.Tx, owner string, now time.Time) error {
	var drop, own []string
	expires := map[string]time.Time{}
	err := sessions.Each(tx, func(key string, s *storedSession) error {
		if !now.Before(s.Expires) {
			drop = append(drop, key)
		} else if s.Owner == owner {
			own, expires[key] = append(own, key), s.Expires
		}
		return nil
	})
	if err != nil {
		return err
	}
	slices.SortFunc(own, func(a, b string) int { return expires[a].Compare(expires[b]) })
	for _, key := range append(drop, own[:max(0, len(own)+1-sessionsPerUser)]...) {
		if err := sessions.Delete(tx, key); err != nil {
			return err
		}
	}
	return nil
}

func (a *Authenticator) resume(r *http.Request) (*Identity, error) {
	secret := cookieValue(r, sessionCookie)
	if secret == "" {
		return nil, ErrNoLogin
	}
	var stored *storedSession
	err := a.store.View(func(tx *bolt.Tx) (err error) { stored, err = sessions.Get(tx, a.sessionKey(secret)); return err })
	if err != nil {
		return nil, a.unavailable("the session could not be read", err)
	}
	var s session
	if stored == nil || !a.now().Before(stored.Expires) || unseal(derive(a.key, "session", secret), stored.Sealed, &s) != nil {
		return nil, unauthorized("the session has ended: log in again")
	}
	who, err := a.identify(r, s)
	if err != nil {
		return nil, err
	}
	who.CSRF = hex.EncodeToString(derive(a.key, "csrf", secret))
	if r.Method != http.MethodGet && r.Method != http.MethodHead && !hmac.Equal([]byte(sentCSRF(r)), []byte(who.CSRF)) {
		return nil, refusal(http.StatusForbidden, "the CSRF token is missing or out of date: reload the page and try again")
	}
	return who, nil
}

func (a *Authenticator) identify(r *http.Request, s session) (*Identity, error) {
	switch {
	case s.Method == Basic:
		return a.administrator(), nil
	case s.Method == OIDC && a.oidc != nil:
		return a.oidc.identity(s.Person)
	}
	return a.kubernetesBearer(r, s.Token)
}

func sentCSRF(r *http.Request) string {
	if token := r.Header.Get(CSRFHeader); token != "" {
		return token
	}
	r.Body = http.MaxBytesReader(nil, r.Body, maxFormBytes)
	return r.PostFormValue(CSRFField)
}

func (a *Authenticator) sessionKey(secret string) string {
	return hex.EncodeToString(derive(a.key, "session key", secret))
}

func (a *Authenticator) setCookie(w http.ResponseWriter, r *http.Request, name, value string, lifetime time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: name, Value: value, Path: a.config.BasePath + "/", MaxAge: int(lifetime.Seconds()),
		// Lax, so that a link from chat or the OIDC provider arrives logged in.
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: strings.HasPrefix(a.originOf(r), "https:"),
	})
}

// originOf is the scheme and host that the browser used. A port-forward does not use PUBLIC_URL.
func (a *Authenticator) originOf(r *http.Request) string {
	secure := "https://" + strings.ToLower(r.Host)
	if r.TLS != nil || strings.HasPrefix(r.Header.Get("X-Forwarded-Proto"), "https") || secure == a.config.PublicURL {
		return secure
	}
	return "http://" + r.Host
}

func cookieValue(r *http.Request, name string) string {
	if cookie, err := r.Cookie(name); err == nil {
		return cookie.Value
	}
	return ""
}

func seal[T any](key []byte, value T) ([]byte, error) {
	plain, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	aead, err := newAEAD(key)
	if err != nil {
		return nil, err
	}
	return aead.Seal(nil, nil, plain, nil), nil
}

func unseal[T any](key, sealed []byte, into *T) error {
	aead, err := newAEAD(key)
	if err != nil {
		return err
	}
	plain, err := aead.Open(nil, nil, sealed, nil)
	if err != nil {
		return err
	}
	return json.Unmarshal(plain, into)
}

func newAEAD(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}
