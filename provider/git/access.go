package git

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"

	"github.com/skeg-sh/skeg/provider"
	"github.com/skeg-sh/skeg/provider/git/forge"
	"github.com/skeg-sh/skeg/provider/git/remote"
)

// access is a credential put to use on one repository.
type access struct {
	*credential
	at         address
	transports *transports
}

func (a access) unusable(what string, err error) error {
	return provider.Blockedf("the %s of the Git credential %s cannot be used: %v", what, a.Name, err)
}

// remote reads the secrets afresh, so a rotated one is picked up.
func (a access) remote() (*remote.Remote, error) {
	if a.at.scheme != "ssh" {
		token, via, err := a.web()
		return remote.HTTP(a.at.endpoint(), via, cmp.Or(a.Username, "x-access-token"), token), err
	}
	key, err := unlock(a.SSHKey, a.SSHPassphrase, remote.ParseKey)
	if err != nil {
		return nil, a.unusable("sshKey", err)
	}
	r, err := remote.SSH(a.at.endpoint(), key, a.KnownHosts)
	if err != nil {
		return nil, a.unusable("knownHosts", err)
	}
	return r, nil
}

func (a access) web() (token string, via http.RoundTripper, err error) {
	if token, err = a.Token.read(); err != nil {
		return "", nil, a.unusable("token", err)
	}
	if via, err = a.transports.trusting(a.CA); err != nil {
		return "", nil, a.unusable("ca", err)
	}
	return token, via, nil
}

func (a access) forge() (forge.Client, error) {
	kind := cmp.Or(a.API.Kind, forge.KindOf(a.at.host))
	if kind == "" || !a.Token.given() {
		return forge.Client{}, provider.Blockedf("writeBack: pr needs the Git credential %s to have a token and an api.kind (github, gitlab or gitea)", a.Name)
	}
	token, via, err := a.web()
	root := cmp.Or(strings.TrimRight(a.API.URL, "/"), kind.Root(a.at.site()))
	// A host that lives under a path has it before both its API and its repositories.
	prefix, _, _ := strings.Cut(strings.TrimPrefix(root, a.at.site()), "/api/v")
	repository := strings.TrimPrefix("/"+a.at.path(), prefix+"/")
	return forge.Client{Kind: kind, Root: root, Repository: strings.TrimPrefix(repository, "/"), Token: token, Via: via}, err
}

// signer is nil if commits are not signed.
func (a access) signer() (remote.Signer, error) {
	if !a.SigningKey.given() {
		return nil, nil
	}
	sign, err := unlock(a.SigningKey, a.SigningPassphrase, remote.NewSigner)
	if err != nil {
		return nil, a.unusable("signingKey", err)
	}
	return sign, nil
}

func unlock[K any](key, passphrase secret, parse func(key, passphrase string) (K, error)) (none K, err error) {
	text, keyErr := key.read()
	phrase, phraseErr := passphrase.read()
	if err := cmp.Or(keyErr, phraseErr); err != nil {
		return none, err
	}
	return parse(text, phrase)
}

// transports keeps the connections of each private certificate authority.
type transports struct {
	byAuthority sync.Map // PEM text to *http.Transport
}

func (t *transports) trusting(file string) (http.RoundTripper, error) {
	if file == "" {
		return http.DefaultTransport, nil
	}
	authority, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	if known, ok := t.byAuthority.Load(string(authority)); ok {
		return known.(*http.Transport), nil
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	if !roots.AppendCertsFromPEM(authority) {
		return nil, fmt.Errorf("%s holds no PEM certificate", file)
	}
	via := http.DefaultTransport.(*http.Transport).Clone()
	via.TLSClientConfig = &tls.Config{RootCAs: roots}
	t.byAuthority.Store(string(authority), via)
	return via, nil
}
