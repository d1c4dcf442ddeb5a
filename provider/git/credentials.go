package git

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"text/template"

	"sigs.k8s.io/yaml"

	"github.com/skeg-sh/skeg/provider"
	"github.com/skeg-sh/skeg/provider/git/forge"
	"github.com/skeg-sh/skeg/provider/git/locate"
)

// credential is one entry of the administrator's file.
type credential struct {
	Name string `json:"name"`

	Repositories list `json:"repositories"`
	Branches     list `json:"branches"`
	Paths        list `json:"paths"`
	Namespaces   list `json:"namespaces"`

	Username      string `json:"username"`
	Token         secret `json:"token"`
	CA            string `json:"ca"`
	SSHKey        secret `json:"sshKey"`
	SSHPassphrase secret `json:"sshPassphrase"`
	KnownHosts    string `json:"knownHosts"`
	API           struct {
		Kind forge.Kind `json:"kind"`
		URL  string     `json:"url"`
	} `json:"api"`

	Author struct {
		Name  string `json:"name"`
		Email string `json:"email"`
	} `json:"author"`
	Message           string `json:"message"`
	SigningKey        secret `json:"signingKey"`
	SigningPassphrase secret `json:"signingPassphrase"`

	patterns []address
	template *template.Template
}

// list may also be written as one string, with commas.
type list []string

func (l *list) UnmarshalJSON(data []byte) error {
	var items []json.RawMessage
	if json.Unmarshal(data, &items) != nil {
		items = []json.RawMessage{data}
	}
	for _, item := range items {
		text := string(item) // a number stays as it is
		if item[0] == '{' || item[0] == '[' {
			return fmt.Errorf("%s is not a list of names", data)
		}
		_ = json.Unmarshal(item, &text)
		for name := range strings.SplitSeq(text, ",") {
			if name = strings.TrimSpace(name); name != "" && name != "null" {
				*l = append(*l, name)
			}
		}
	}
	return nil
}

// secret says where a value is, which is read each time it is needed.
type secret struct {
	File string `json:"file"`
	Env  string `json:"env"`
}

func (s *secret) UnmarshalJSON(data []byte) error {
	type plain secret
	if json.Unmarshal(data, (*plain)(s)) != nil || (s.File == "") == (s.Env == "") {
		return errors.New("a token, key or passphrase must be given as {file: PATH} or {env: NAME}")
	}
	s.File, s.Env = strings.TrimSpace(s.File), strings.TrimSpace(s.Env)
	return nil
}

func (s secret) given() bool { return s != secret{} }

func (s secret) read() (string, error) {
	value := os.Getenv(s.Env)
	if s.File != "" {
		data, err := os.ReadFile(s.File)
		if err != nil {
			return "", err
		}
		value = string(data)
	}
	if value = strings.TrimSpace(strings.TrimPrefix(value, "\uFEFF")); value == "" && s.given() {
		return "", fmt.Errorf("%s%s is empty", s.File, s.Env)
	}
	return value, nil
}

// keyring is the administrator's file, parsed again whenever it has changed.
type keyring struct {
	file string

	mu          sync.Mutex // guards the fields below
	text        []byte
	credentials []*credential
}

func (k *keyring) load() ([]*credential, error) {
	if k.file == "" {
		return nil, provider.Blockedf("writeBack needs a Git credential, and there is none: an administrator lists them in the file that GIT_CREDENTIALS_FILE names (see docs/gitops.md)")
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	text, err := os.ReadFile(k.file)
	if err == nil && !bytes.Equal(text, k.text) {
		var parsed []*credential
		if parsed, err = parseCredentials(text); err == nil {
			k.text, k.credentials = text, parsed
		}
	}
	if err != nil {
		return nil, provider.Blockedf("GIT_CREDENTIALS_FILE (%s) cannot be used: %v", k.file, err)
	}
	return k.credentials, nil
}

func parseCredentials(text []byte) ([]*credential, error) {
	var file struct {
		Credentials []credential `json:"credentials"`
	}
	if err := yaml.UnmarshalStrict(text, &file); err != nil {
		for errors.Unwrap(err) != nil {
			err = errors.Unwrap(err)
		}
		return nil, err
	}
	var credentials []*credential
	for i, c := range file.Credentials {
		c.Name = cmp.Or(strings.TrimSpace(c.Name), fmt.Sprint("number ", i+1))
		if err := c.prepare(); err != nil {
			return nil, fmt.Errorf("credential %s: %w", c.Name, err)
		}
		credentials = append(credentials, &c)
	}
	return credentials, nil
}

func (c *credential) prepare() (err error) {
	for _, text := range []*string{&c.Username, &c.CA, &c.KnownHosts, &c.API.URL, &c.Author.Name, &c.Author.Email} {
		*text = strings.TrimSpace(*text)
	}
	if len(c.Repositories) == 0 || len(c.Paths) == 0 || len(c.Namespaces) == 0 {
		return errors.New(`repositories, paths and namespaces are all needed; the path "." and the namespace "*" allow any`)
	}
	for _, repository := range c.Repositories {
		pattern, err := parseAddress(repository, true)
		switch {
		case err != nil:
			return err
		case pattern.scheme == "ssh" && (!c.SSHKey.given() || c.KnownHosts == ""):
			return fmt.Errorf("%s needs sshKey and knownHosts", pattern)
		case pattern.scheme != "ssh" && !c.Token.given():
			return fmt.Errorf("%s needs a token", pattern)
		}
		c.patterns = append(c.patterns, pattern)
	}
	for i, dir := range c.Paths {
		if c.Paths[i], err = locate.Clean(".", strings.TrimSuffix(dir, "**")); err != nil {
			return err
		}
	}
	c.API.Kind = forge.Kind(strings.ToLower(strings.TrimSpace(string(c.API.Kind))))
	if c.API.Kind != "" && c.API.Kind.Root("") == "" {
		return fmt.Errorf("api.kind is %q; write github, gitlab or gitea", c.API.Kind)
	}
	if strings.ContainsAny(c.Author.Name+c.Author.Email, "<>\r\n") {
		return errors.New("the author's name and email may not hold <, > or a line break")
	}
	if c.template, err = template.New("message").Parse(cmp.Or(c.Message, defaultMessage)); err != nil {
		return err
	}
	return c.template.Execute(io.Discard, messageData{Images: []imageData{{}}})
}

// reach returns the address at which the credential lets a namespace use a repository.
func (c *credential) reach(repository address, namespace string) (address, bool) {
	if slices.ContainsFunc(c.Namespaces, func(pattern string) bool { return matches(strings.ToLower(pattern), namespace) }) {
		for _, pattern := range c.patterns {
			if at, ok := pattern.reach(repository); ok {
				return at, true
			}
		}
	}
	return address{}, false
}

func expand(pattern, namespace string) string {
	return strings.ReplaceAll(pattern, "$namespace", namespace)
}

func (c *credential) allowsPath(name, namespace string) bool {
	parts := strings.Split(name, "/")
	return slices.ContainsFunc(c.Paths, func(dir string) bool {
		depth := strings.Count(dir, "/") + 1
		return dir == "." || name != "." && depth <= len(parts) && matches(expand(dir, namespace), strings.Join(parts[:depth], "/"))
	})
}

func (c *credential) allowsBranch(branch, defaultBranch, namespace string) bool {
	if len(c.Branches) == 0 {
		return branch == defaultBranch
	}
	// Another target's pull request is no base to write to.
	return !strings.HasPrefix(branch, proposalPrefix) &&
		slices.ContainsFunc(c.Branches, func(pattern string) bool { return pattern == "*" || matches(expand(pattern, namespace), branch) })
}
