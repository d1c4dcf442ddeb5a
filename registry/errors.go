package registry

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// statusError is an answer other than 200.
type statusError struct {
	code              int
	answer            string
	spentToken        bool // OAuth2 refuses a refresh token with 400
	unknownRepository bool
	dependsOnLogin    bool // another credential might get another answer
}

func (e *statusError) Error() string { return e.answer }

func (e *statusError) Is(target error) bool {
	switch e.code {
	case http.StatusUnauthorized, http.StatusForbidden:
		return target == ErrDenied
	case http.StatusNotFound:
		return target == ErrNotFound
	case http.StatusBadRequest:
		return target == ErrDenied && e.spentToken
	}
	return false
}

// loginError is a failure to get a challenge or a token, which says nothing about what the repository holds.
type loginError struct{ cause error }

func (e *loginError) Error() string { return e.cause.Error() }
func (e *loginError) Unwrap() error { return e.cause }

var errorCode = regexp.MustCompile(`^[A-Z_]{1,40}$`)

// describe makes an error fit to show. Bodies and URLs are left out: they can
// echo a login, carry a signed link, or come from a server that is no registry.
func describe(err error) error {
	var (
		limited     *RateLimitError
		answer      *transport.Error
		certificate *tls.CertificateVerificationError
		request     *url.Error
		login       *loginError
	)
	atLogin := errors.As(err, &login)
	switch {
	case errors.As(err, &limited):
		return limited
	case errors.As(err, &certificate):
		return fmt.Errorf("%w (REGISTRY_CA_FILES adds a private CA)", certificate)
	case errors.As(err, &answer):
		status := &statusError{code: answer.StatusCode, answer: statusText(answer.StatusCode)}
		status.spentToken = answer.Request != nil && answer.Request.Method == http.MethodPost
		if len(answer.Errors) > 0 && errorCode.MatchString(string(answer.Errors[0].Code)) {
			status.answer += ", " + string(answer.Errors[0].Code)
			status.unknownRepository = answer.Errors[0].Code == transport.NameUnknownErrorCode
		}
		if atLogin && !status.unknownRepository && !errors.Is(status, ErrDenied) {
			return fmt.Errorf("logging in: %s", status.answer)
		}
		return status
	case errors.As(err, &tls.RecordHeaderError{}), errors.Is(err, http.ErrSchemeMismatch):
		return errors.New("the host does not speak TLS (REGISTRY_HTTP_HOSTS allows plain HTTP)")
	case errors.As(err, &request):
		return request.Err
	case atLogin:
		summary, _, _ := strings.Cut(err.Error(), ":\n")
		return fmt.Errorf("logging in: %s", summary)
	}
	return err
}

func statusText(code int) string { return fmt.Sprint(code, " ", http.StatusText(code)) }
