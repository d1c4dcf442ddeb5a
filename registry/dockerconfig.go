package registry

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
)

// entry is one login of a Docker configuration.
type entry struct {
	host, path string // each label of the host is a glob; the path is a prefix
	login      authn.AuthConfig
}

// parseDockerConfig reads a config.json or a legacy .dockercfg, most specific
// entry first. It returns the readable entries even with an error, and the
// error never quotes the input.
func parseDockerConfig(text []byte) (entries []entry, err error) {
	var auths map[string]json.RawMessage
	if json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &auths) != nil {
		return nil, errors.New(`it is not JSON of the form {"auths":{"HOST":{"username":"...","password":"..."}}}`)
	}
	if nested, ok := auths["auths"]; ok {
		if auths = nil; json.Unmarshal(nested, &auths) != nil {
			return nil, errors.New(`its "auths" is not an object`)
		}
	}
	for _, address := range slices.Sorted(maps.Keys(auths)) {
		var e entry
		e.host, e.path = splitAddress(address)
		// The library fills in what it can before it fails, and a name with a password outlives a broken "auth".
		var plain struct{ Username, Password string }
		if json.Unmarshal(auths[address], &e.login) != nil {
			if json.Unmarshal(auths[address], &plain) != nil || plain.Password == "" {
				err = fmt.Errorf(`its entry for %s needs "username" and "password", or "auth" as base64 of username:password`, e.host)
				continue
			}
			e.login = authn.AuthConfig{Username: plain.Username, Password: plain.Password}
		}
		// `echo user:password | base64` leaves a line break, which no password has.
		e.login.Auth, e.login.Password = "", strings.TrimRight(e.login.Password, "\r\n")
		if e.login != (authn.AuthConfig{}) {
			entries = append(entries, e)
		}
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Or(cmp.Compare(b.host, a.host), cmp.Compare(b.path, a.path)) })
	return entries, err
}

// splitAddress reads a registry's address as people and `docker login` write it.
func splitAddress(address string) (host, prefix string) {
	address = strings.ToLower(strings.TrimSpace(address))
	address = strings.TrimPrefix(strings.TrimPrefix(address, "https://"), "http://")
	host, prefix, _ = strings.Cut(address, "/")
	if version, rest, _ := strings.Cut(prefix, "/"); version == "v1" || version == "v2" {
		prefix = rest
	}
	return canonicalHost(host), prefix
}

func canonicalHost(host string) string {
	if host = strings.TrimSuffix(host, ":443"); isDockerHub(host) {
		return DockerHub
	}
	return host
}

// matches follows the kubelet: equal ports, as many labels with each a glob, and a prefix of the path.
func (e entry) matches(repository Repository) bool {
	if !strings.HasPrefix(repository.Path(), e.path) {
		return false
	}
	host := canonicalHost(repository.Host())
	if host == e.host {
		return true
	}
	pattern, wantPort, _ := strings.Cut(e.host, ":")
	name, port, _ := strings.Cut(host, ":")
	matched, _ := path.Match(strings.ReplaceAll(pattern, ".", "/"), strings.ReplaceAll(name, ".", "/"))
	return matched && port == wantPort
}
