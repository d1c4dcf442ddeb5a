package auth

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/mail"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/golang-jwt/jwt/v5"

	"github.com/skeg-sh/skeg/internal/kube"
	"github.com/skeg-sh/skeg/internal/store"
)

const (
	maxNameBytes  = 256
	maxTokenBytes = 32 << 10
	// reviewTimeout bounds one question to the API server or the OIDC provider.
	reviewTimeout = 10 * time.Second
)

// Options are what an Authenticator works with.
type Options struct {
	Store *store.Store
	// Kubernetes is needed only with Config.Kubernetes.
	Kubernetes kube.Clientset
	Log        *slog.Logger
	// Now defaults to time.Now.
	Now func() time.Time
}

// Authenticator checks every kind of login.
type Authenticator struct {
	config Config
	store  *store.Store
	log    *slog.Logger
	now    func() time.Time

	// key changes with the administrator's password, which so ends every session.
	key    []byte
	origin *http.CrossOriginProtection
	// secrets counts wrong webhook secrets apart, so that a misconfigured registry keeps nobody from logging in.
	throttle, secrets *throttle
	oidc              *oidcProvider // nil if off
	reviewer          *reviewer     // nil if off
}

// New checks the settings. It sends no request.
func New(config Config, o Options) (*Authenticator, error) {
	if err := config.settle(); err != nil {
		return nil, err
	}
	secret, err := o.Store.Random("token-key")
	if err != nil {
		return nil, fmt.Errorf("making the key for logins: %w", err)
	}
	a := &Authenticator{
		config: config, store: o.Store, log: cmp.Or(o.Log, slog.Default()), now: o.Now,
		key:      derive([]byte(secret), config.TokenSecret, config.User, config.Password),
		origin:   http.NewCrossOriginProtection(),
		throttle: newThrottle(), secrets: newThrottle(),
	}
	if a.now == nil {
		a.now = time.Now
	}
	if config.PublicURL != "" {
		if err := a.origin.AddTrustedOrigin(config.PublicURL); err != nil {
			return nil, fmt.Errorf("PUBLIC_URL: %w", err)
		}
	}
	if config.TokenSecret != "" && len(config.TokenSecret) < sha256.Size {
		a.log.Warn("TOKEN_SECRET is short enough to guess: use 32 or more random characters, or unset it to use a stored key")
	}
	if config.OIDC.Issuer != "" {
		a.oidc = &oidcProvider{config: config.OIDC}
	}
	if config.Kubernetes {
		a.reviewer = newReviewer(o.Kubernetes, config.KubernetesAudiences)
	}
	return a, nil
}

// Offers lists the ways to log in.
type Offers struct {
	Password, OIDC, Token, Proxy bool
	// LogoutURL is the proxy's.
	LogoutURL string
}

// Any reports whether anyone can log in.
func (o Offers) Any() bool { return o.Password || o.OIDC || o.Token || o.Proxy }

// Offers lists the logins that are configured.
func (a *Authenticator) Offers() Offers {
	return Offers{
		Password: a.config.User != "", OIDC: a.oidc != nil, Token: a.reviewer != nil,
		Proxy: a.config.Mode == modeProxy, LogoutURL: a.config.ProxyLogoutURL,
	}
}

// Mode is the value of AUTH_MODE.
func (a *Authenticator) Mode() string { return a.config.Mode }

// ListenHost is the host to listen on. A proxy's header can be believed only if nobody else can connect.
func (a *Authenticator) ListenHost() string {
	if a.config.Mode == modeProxy {
		return "127.0.0.1"
	}
	return ""
}

// BasePath is the prefix under which browsers reach Skeg: empty, or such as /skeg.
func (a *Authenticator) BasePath() string { return a.config.BasePath }

// StripBasePath serves every route with and without the prefix, as some proxies
// remove it and probes never send it.
func (a *Authenticator) StripBasePath(next http.Handler) http.Handler {
	base := a.config.BasePath
	if base == "" {
		return next
	}
	stripped := http.StripPrefix(base, next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == base:
			http.Redirect(w, r, base+"/", http.StatusFound)
		case strings.HasPrefix(r.URL.Path, base+"/"):
			stripped.ServeHTTP(w, r)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// Authenticate says who sent a request. It refuses a change that another origin
// asks for, and one from a cookie session without its CSRF token.
func (a *Authenticator) Authenticate(r *http.Request) (*Identity, error) {
	if err := a.SameOrigin(r); err != nil {
		return nil, err
	}
	if !a.Offers().Any() {
		return nil, unauthorized("no login is configured: set BASIC_AUTH_USER and BASIC_AUTH_PASSWORD, OIDC_ISSUER_URL or AUTH_KUBERNETES")
	}
	if a.config.Mode == modeProxy && r.Header.Values(a.config.ProxyUserHeader) != nil {
		return a.proxied(r)
	}
	if user, password, ok := r.BasicAuth(); ok {
		return a.CheckPassword(r, user, password)
	}
	if token, ok := BearerToken(r); ok {
		return a.bearer(r, token)
	}
	return a.resume(r)
}

// BearerToken reads the Authorization header, if it is of that scheme.
func BearerToken(r *http.Request) (token string, ok bool) {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token), true
	}
	return "", false
}

// SameOrigin refuses a change that a page of another origin made a browser ask for.
func (a *Authenticator) SameOrigin(r *http.Request) error {
	if a.origin.Check(r) != nil {
		return refusal(http.StatusForbidden, "requests from another origin are refused; behind a proxy that changes the Host header, set PUBLIC_URL")
	}
	return nil
}

// HasAdmin reports whether anyone could pass Admin.
func (a *Authenticator) HasAdmin() bool {
	offers := a.Offers()
	return offers.Password || offers.Proxy || offers.Token || len(a.config.OIDC.AdminGroups) > 0
}

// Admin returns nil if the request comes from an administrator.
func (a *Authenticator) Admin(r *http.Request) error {
	who, err := a.Authenticate(r)
	if err != nil {
		return err
	}
	allowed, err := who.Can(r.Context(), Administer, Everywhere)
	if err == nil && !allowed {
		return refusal(http.StatusForbidden, "%s is not an administrator", who.Name)
	}
	return err
}

// RequireAdmin lets only administrators reach a handler.
func (a *Authenticator) RequireAdmin(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := a.Admin(r); err != nil {
			Refuse(w, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// bearer sends a token to whoever could have issued it. The claims are read
// unverified only to choose.
func (a *Authenticator) bearer(r *http.Request, token string) (*Identity, error) {
	if token == "" || len(token) > maxTokenBytes {
		return nil, unauthorized("a token has 1 to %d bytes", maxTokenBytes)
	}
	var claims jwt.RegisteredClaims
	parsed, _, err := jwt.NewParser().ParseUnverified(token, &claims)
	if err == nil && parsed.Method == jwt.SigningMethodHS512 {
		return a.checkToken(token)
	}
	if err == nil && a.oidc != nil && claims.Issuer == a.config.OIDC.Issuer {
		who, err := a.oidcBearer(r.Context(), token)
		// The cluster may trust the same issuer, under another client id.
		if Status(err) != http.StatusUnauthorized || a.reviewer == nil {
			return who, err
		}
	}
	return a.kubernetesBearer(r, token)
}

func (a *Authenticator) proxied(r *http.Request) (*Identity, error) {
	values := r.Header.Values(a.config.ProxyUserHeader)
	name := strings.TrimSpace(values[0])
	// A second value is one that the proxy let through beside its own.
	if len(values) > 1 || CheckName(name) != nil {
		return nil, unauthorized("the header %s must appear once, with 1 to %d bytes and no control characters", a.config.ProxyUserHeader, maxNameBytes)
	}
	return &Identity{
		Name: name, Method: Proxy, Rights: AllRights(),
		Email:  cmp.Or(asEmail(r.Header.Get(a.config.ProxyEmailHeader)), asEmail(name)),
		Groups: trimmed(strings.Split(strings.Join(r.Header.Values(a.config.ProxyGroupsHeader), ","), ",")),
	}, nil
}

// CheckName says why a text cannot be a person's name in the journal.
func CheckName(name string) error {
	if name == "" || len(name) > maxNameBytes || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return errors.New("a name has 1 to 256 bytes of UTF-8 and no control characters")
	}
	return nil
}

// asEmail returns the text in lower case if it is a bare e-mail address.
func asEmail(text string) string {
	if address, err := mail.ParseAddress(text); err == nil && address.Address == text {
		return strings.ToLower(text)
	}
	return ""
}

// derive makes a key for one purpose.
func derive(key []byte, parts ...string) []byte {
	mac := hmac.New(sha256.New, key)
	for _, part := range parts {
		fmt.Fprintf(mac, "%d:%s", len(part), part)
	}
	return mac.Sum(nil)
}

// shared bounds a question whose answer other callers may be waiting for, so
// that the first caller's leaving does not fail the rest.
func shared(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), reviewTimeout)
}
