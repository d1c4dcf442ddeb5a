package auth

import (
	"crypto/hmac"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	// Lifetime is how long a token or a session lasts.
	Lifetime = 12 * time.Hour

	deviceCookie   = "skeg_device"
	deviceLifetime = 180 * 24 * time.Hour
)

// CheckPassword is the one place where a password is compared, so every path to it is rate-limited.
func (a *Authenticator) CheckPassword(r *http.Request, user, password string) (*Identity, error) {
	if a.config.User == "" {
		return nil, unauthorized("logging in with a password is not configured")
	}
	// The settings were trimmed, and a Secret made with echo ends in a line feed that its users send too.
	guess := derive(a.key, strings.TrimSpace(user), strings.TrimSpace(password))
	right := hmac.Equal(guess, derive(a.key, a.config.User, a.config.Password))
	from := clientOf(r)
	if err := a.throttle.password(from, a.device(r), [32]byte(guess), right, a.now()); err != nil {
		return nil, err
	}
	if !right {
		a.log.Warn("a login failed", "address", from.address())
		return nil, unauthorized("wrong user name or password")
	}
	return a.administrator(), nil
}

// CountSecret limits the tries at a shared secret as those at the password are limited.
// Its refusal stands even if the offer was right.
func (a *Authenticator) CountSecret(r *http.Request, offered []string, right bool) error {
	return a.secrets.password(clientOf(r), "", [32]byte(derive(a.key, offered...)), right, a.now())
}

func (a *Authenticator) administrator() *Identity {
	return &Identity{Name: a.config.User, Email: asEmail(a.config.User), Method: Basic, Rights: AllRights()}
}

type tokenClaims struct {
	Username string `json:"username"`
	jwt.RegisteredClaims
}

// tokenKey is TOKEN_SECRET as it stands, so that tokens signed for Keel stay valid.
func (a *Authenticator) tokenKey() []byte {
	if a.config.TokenSecret != "" {
		return []byte(a.config.TokenSecret)
	}
	return derive(a.key, "token")
}

// IssueToken signs a bearer token for the Basic administrator.
func (a *Authenticator) IssueToken(who *Identity) (string, error) {
	if who.Method != Basic {
		return "", refusal(http.StatusForbidden, "Skeg issues tokens only for the administrator's password; renew this login where you got it")
	}
	now := a.now()
	return jwt.NewWithClaims(jwt.SigningMethodHS512, tokenClaims{who.Name, jwt.RegisteredClaims{
		IssuedAt: jwt.NewNumericDate(now), ExpiresAt: jwt.NewNumericDate(now.Add(Lifetime)),
	}}).SignedString(a.tokenKey())
}

func (a *Authenticator) checkToken(token string) (*Identity, error) {
	var claims tokenClaims
	_, err := jwt.ParseWithClaims(token, &claims, func(*jwt.Token) (any, error) { return a.tokenKey(), nil },
		jwt.WithValidMethods([]string{jwt.SigningMethodHS512.Alg()}), jwt.WithExpirationRequired(), jwt.WithTimeFunc(a.now))
	if errors.Is(err, jwt.ErrTokenExpired) {
		return nil, unauthorized("the token has expired: log in again")
	}
	// Keel calls every user admin.
	if err != nil || a.config.User == "" || claims.Username != a.config.User && claims.Username != "admin" {
		return nil, unauthorized("the token is not valid")
	}
	return a.administrator(), nil
}

// markDevice remembers a browser that knew the password. It grants nothing but
// a rate limit of its own, which a stranger at the same address cannot use up.
func (a *Authenticator) markDevice(w http.ResponseWriter, r *http.Request) {
	a.setCookie(w, r, deviceCookie, a.signDevice(rand.Text()), deviceLifetime)
}

func (a *Authenticator) signDevice(id string) string {
	return id + "." + hex.EncodeToString(derive(a.key, "device", id))
}

// device is the id that markDevice gave the browser, or empty.
func (a *Authenticator) device(r *http.Request) string {
	value := cookieValue(r, deviceCookie)
	if id, _, _ := strings.Cut(value, "."); hmac.Equal([]byte(value), []byte(a.signDevice(id))) {
		return id
	}
	return ""
}
