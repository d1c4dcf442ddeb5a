package auth

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strings"
	"unicode"

	"golang.org/x/net/http/httpguts"
)

// The values of AUTH_MODE.
const (
	modeLegacy = "legacy"
	modeBasic  = "basic"
	modeProxy  = "external-proxy"
)

// Config holds the settings of every login.
type Config struct {
	Mode        string `env:"AUTH_MODE"`
	User        string `env:"BASIC_AUTH_USER"`
	Password    string `env:"BASIC_AUTH_PASSWORD"`
	TokenSecret string `env:"TOKEN_SECRET"`

	ProxyUserHeader   string `env:"AUTH_PROXY_USER_HEADER"`
	ProxyEmailHeader  string `env:"AUTH_PROXY_EMAIL_HEADER"`
	ProxyGroupsHeader string `env:"AUTH_PROXY_GROUPS_HEADER"`
	ProxyLogoutURL    string `env:"AUTH_PROXY_LOGOUT_URL"`

	Kubernetes          bool     `env:"AUTH_KUBERNETES"`
	KubernetesAudiences []string `env:"AUTH_KUBERNETES_AUDIENCES"`

	OIDC OIDCConfig

	// PublicURL is where browsers reach Skeg. BasePath defaults to its path.
	PublicURL string `env:"PUBLIC_URL"`
	BasePath  string `env:"BASE_PATH"`
}

var basePathPattern = regexp.MustCompile(`^(/[\w.~-]+)*$`)

// settle fills in the defaults, and refuses settings that contradict each other.
func (c *Config) settle() error {
	c.Mode = strings.ToLower(cmp.Or(c.Mode, modeLegacy))
	c.KubernetesAudiences = trimmed(c.KubernetesAudiences)
	if (c.User == "") != (c.Password == "") {
		return errors.New("set both BASIC_AUTH_USER and BASIC_AUTH_PASSWORD, or neither")
	}
	switch c.Mode {
	case modeProxy:
		if err := c.settleProxy(); err != nil {
			return err
		}
	case modeLegacy, modeBasic:
		if c.Mode == modeBasic && c.User == "" {
			return errors.New("AUTH_MODE=basic needs BASIC_AUTH_USER and BASIC_AUTH_PASSWORD")
		}
		if cmp.Or(c.ProxyUserHeader, c.ProxyEmailHeader, c.ProxyGroupsHeader, c.ProxyLogoutURL) != "" {
			return errors.New("the AUTH_PROXY_* settings need AUTH_MODE=external-proxy")
		}
	default:
		return fmt.Errorf("AUTH_MODE is %q: use legacy, basic or external-proxy", c.Mode)
	}
	return errors.Join(c.settleAddress(), c.OIDC.settle())
}

func (c *Config) settleProxy() error {
	if c.User != "" || c.OIDC.Issuer != "" {
		return errors.New("with AUTH_MODE=external-proxy the proxy logs people in: unset BASIC_AUTH_USER, BASIC_AUTH_PASSWORD and OIDC_ISSUER_URL")
	}
	c.ProxyUserHeader = cmp.Or(c.ProxyUserHeader, "X-Forwarded-User")
	for _, header := range trimmed([]string{c.ProxyUserHeader, c.ProxyEmailHeader, c.ProxyGroupsHeader}) {
		if !httpguts.ValidHeaderFieldName(header) {
			return fmt.Errorf("an AUTH_PROXY_*_HEADER setting is %q, which is not a header's name", header)
		}
	}
	c.ProxyLogoutURL = cmp.Or(c.ProxyLogoutURL, "/oauth2/sign_out?rd=/")
	if !LocalPath(c.ProxyLogoutURL) {
		return fmt.Errorf("AUTH_PROXY_LOGOUT_URL is %q: use a path on the same origin, such as /oauth2/sign_out", c.ProxyLogoutURL)
	}
	return nil
}

// settleAddress leaves the origin in PublicURL and the path in BasePath.
func (c *Config) settleAddress() error {
	if c.PublicURL != "" {
		public, err := webURL("PUBLIC_URL", c.PublicURL)
		if err != nil {
			return err
		}
		c.PublicURL = public.Scheme + "://" + strings.ToLower(public.Host)
		c.BasePath = cmp.Or(c.BasePath, public.Path)
	}
	c.BasePath = strings.TrimSuffix(path.Clean("/"+c.BasePath), "/")
	if !basePathPattern.MatchString(c.BasePath) {
		return fmt.Errorf("BASE_PATH, or the path of PUBLIC_URL, is %q: use letters, digits and . _ - /, such as /skeg", c.BasePath)
	}
	return nil
}

func webURL(setting, text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.User != nil || u.Scheme != "https" && u.Scheme != "http" {
		return nil, fmt.Errorf("%s must be an address such as https://example.com/path, without a user name", setting)
	}
	return u, nil
}

// LocalPath reports whether a browser that is sent to the text stays on the same origin.
func LocalPath(text string) bool {
	// Browsers read a backslash as a slash, and drop tabs and line ends.
	return strings.HasPrefix(text, "/") && !strings.HasPrefix(text, "//") &&
		!strings.ContainsFunc(text, func(r rune) bool { return r == '\\' || unicode.IsControl(r) })
}

func trimmed(items []string) (kept []string) {
	for _, item := range items {
		if item = strings.TrimSpace(item); item != "" {
			kept = append(kept, item)
		}
	}
	return kept
}
