package api

import (
	"net/http"

	"github.com/skeg-sh/skeg/internal/auth"
	"github.com/skeg-sh/skeg/internal/control"
)

var errProxyLogin = &control.Error{Status: http.StatusNotFound, Message: "with AUTH_MODE=external-proxy, the proxy logs people in"}

func (s *Server) login(c call) (Token, error) {
	if s.auth.Offers().Proxy {
		return Token{}, errProxyLogin
	}
	if err := s.auth.SameOrigin(c.Request); err != nil {
		return Token{}, err
	}
	login, err := body[Login](c)
	if err != nil {
		return Token{}, err
	}
	if c.who, err = s.auth.CheckPassword(c.Request, login.Username, login.Password); err != nil {
		return Token{}, err
	}
	return s.token(c)
}

func (s *Server) refresh(c call) (_ Token, err error) {
	if s.auth.Offers().Proxy {
		return Token{}, errProxyLogin
	}
	if c.who, err = s.auth.Authenticate(c.Request); err != nil {
		return Token{}, err
	}
	return s.token(c)
}

func (s *Server) token(c call) (Token, error) {
	token, err := s.auth.IssueToken(c.who)
	if err == nil {
		c.w.Header().Set("Authorization", "Bearer "+token)
	}
	return Token{token}, err
}

// User answers GET /v1/auth/user, in Keel's form followed by what Skeg adds.
type User struct {
	ID            string `json:"id"`
	Name          string `json:"name"`
	Username      string `json:"username"`
	Avatar        string `json:"avatar"`
	Status        int    `json:"status"`
	LastLoginIP   string `json:"last_login_ip"`
	LastLoginTime int64  `json:"last_login_time"`
	RoleID        string `json:"role_id"`
	AuthMode      string `json:"auth_mode"`
	LogoutURL     string `json:"logout_url,omitempty"`

	Method auth.Method `json:"method"`
	Email  string      `json:"email,omitempty"`
	Groups []string    `json:"groups,omitempty"`
}

func (s *Server) user(c call) (User, error) {
	user := User{
		ID: "1", Name: c.who.Name, Username: c.who.Name, Status: 1, RoleID: "user", AuthMode: s.auth.Mode(), LogoutURL: s.auth.Offers().LogoutURL,
		Method: c.who.Method, Email: c.who.Email, Groups: c.who.Groups,
	}
	admin, err := c.who.Can(c.Context(), auth.Administer, auth.Everywhere)
	if admin {
		user.RoleID = "admin"
	}
	return user, err
}

func (s *Server) logout(c call) (struct{}, error) {
	// A link from any site could send a GET.
	if c.Method != http.MethodPost {
		return struct{}{}, nil
	}
	return struct{}{}, s.auth.Logout(c.w, c.Request)
}
