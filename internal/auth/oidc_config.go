package auth

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/coreos/go-oidc/v3/oidc"
	"k8s.io/apimachinery/pkg/util/validation"
)

// OIDCConfig holds the settings of an OpenID Connect provider.
type OIDCConfig struct {
	Issuer        string   `env:"OIDC_ISSUER_URL"`
	ClientID      string   `env:"OIDC_CLIENT_ID"`
	ClientSecret  string   `env:"OIDC_CLIENT_SECRET"`
	Scopes        []string `env:"OIDC_SCOPES"`
	GroupsClaim   string   `env:"OIDC_GROUPS_CLAIM"`
	UsernameClaim string   `env:"OIDC_USERNAME_CLAIM"`

	// Each item is a group, a verified e-mail address or *, with =>NAMESPACE to limit it.
	ViewGroups  []string `env:"OIDC_VIEW_GROUPS"`
	VoteGroups  []string `env:"OIDC_VOTE_GROUPS"`
	EditGroups  []string `env:"OIDC_EDIT_GROUPS"`
	AdminGroups []string `env:"OIDC_ADMIN_GROUPS"`

	rules []rule
}

// rule gives rights in a namespace to a group.
type rule struct {
	group, namespace string
	rights           []Right
}

func (c *OIDCConfig) settle() error {
	err := errors.Join(
		c.addRules("OIDC_VIEW_GROUPS", c.ViewGroups, View),
		c.addRules("OIDC_VOTE_GROUPS", c.VoteGroups, View, Vote),
		c.addRules("OIDC_EDIT_GROUPS", c.EditGroups, View, Edit),
		c.addRules("OIDC_ADMIN_GROUPS", c.AdminGroups, View, Vote, Edit, Administer),
	)
	switch {
	case err != nil:
		return err
	case c.Issuer == "" && c.ClientID == "" && c.ClientSecret == "" && len(c.rules) == 0:
		return nil
	case c.Issuer == "" || c.ClientID == "":
		return errors.New("OIDC needs both OIDC_ISSUER_URL and OIDC_CLIENT_ID")
	case len(c.rules) == 0:
		return errors.New("OIDC gives nobody any right: set OIDC_VIEW_GROUPS, OIDC_VOTE_GROUPS, OIDC_EDIT_GROUPS or OIDC_ADMIN_GROUPS")
	}
	issuer, err := webURL("OIDC_ISSUER_URL", c.Issuer)
	if err != nil {
		return err
	}
	if address, _ := netip.ParseAddr(issuer.Hostname()); issuer.Scheme != "https" && !address.IsLoopback() && issuer.Hostname() != "localhost" {
		return errors.New("OIDC_ISSUER_URL must use https, as anyone on the path could otherwise swap the signing keys")
	}
	c.GroupsClaim = cmp.Or(c.GroupsClaim, "groups")
	c.Scopes = strings.Fields(strings.Join(c.Scopes, " "))
	if len(c.Scopes) > 0 && !slices.Contains(c.Scopes, oidc.ScopeOpenID) {
		c.Scopes = append(c.Scopes, oidc.ScopeOpenID)
	}
	return nil
}

func (c *OIDCConfig) addRules(setting string, items []string, rights ...Right) error {
	for _, item := range trimmed(items) {
		group, namespace, limited := strings.Cut(item, "=>")
		r := rule{strings.TrimSpace(group), strings.ToLower(strings.TrimSpace(namespace)), rights}
		if r.group == "" || limited && len(validation.IsDNS1123Label(r.namespace)) > 0 {
			return fmt.Errorf("%s has %q: write GROUP, or GROUP=>NAMESPACE", setting, item)
		}
		c.rules = append(c.rules, r)
	}
	return nil
}

func (c *OIDCConfig) grants(p *person) Grants {
	grants := Grants{}
	for _, r := range c.rules {
		if r.group == "*" || slices.Contains(p.Groups, r.group) || p.Email == strings.ToLower(r.group) {
			for _, right := range r.rights {
				grants[right] = append(grants[right], r.namespace)
			}
		}
	}
	return grants
}
