package git_test

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"golang.org/x/crypto/ssh"

	"github.com/skeg-sh/skeg/internal/sandbox/gitserver"
	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider"
)

func TestCommitThenRollBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, "cart")
	change := r.change("cart", "1.1", settings.Git{})
	r.check(r.Check(t.Context(), change))
	r.wantPushes(0)
	first := r.apply(change, target.Committed)
	r.wantTag("main", "cart", "1.1")
	if !strings.Contains(first.Detail, r.git("rev-parse", "--short=10", "main")) || !strings.Contains(first.Detail, "apps/cart.yaml") {
		t.Errorf("the detail lacks the commit or the file: %s", first.Detail)
	}
	r.wantLog("%an: %B", "Skeg: Update deployment/shop/cart: reg.example/cart 1.0 -> 1.1\n\napp: reg.example/cart:1.0 -> reg.example/cart:1.1\n")
	if r.server.Fetches() != 1 {
		t.Errorf("%d fetches", r.server.Fetches())
	}

	r.restart()
	r.apply(change, target.Committed)
	r.wantPushes(1)

	newer := r.change("cart", "1.2", settings.Git{})
	r.refuses(newer, "apps/cart.yaml:9 holds 1.1, but the cluster runs 1.0")
	newer.Pending = first
	r.apply(newer, target.Committed)
	r.wantTag("main", "cart", "1.2")

	r.apply(provider.Change{Target: change.Target, Moves: []target.Move{newer.Moves[0].Reverse()}, Undo: true}, target.Committed)
	r.wantTag("main", "cart", "1.0")
	r.wantLog("%s", "Roll back deployment/shop/cart: reg.example/cart 1.2 -> 1.0")
	r.git("fsck", "--strict")
}

func TestALostRaceStartsAgainFromTheNewTip(t *testing.T) {
	t.Parallel()
	for name, rival := range map[string]gitserver.Files{"elsewhere": {"README": "hello"}, "on the same line": {"apps/cart.yaml": manifest("cart", "0.9")}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, "cart")
			r.git("branch", "rival", "main")
			r.check(r.repo.Commit("rival", rival))
			// The rival lands between the advertisement and the update.
			r.check(r.repo.Hook("pre-receive", "cat >/dev/null; unset GIT_QUARANTINE_PATH; git update-ref refs/heads/main rival; rm hooks/pre-receive"))
			_, err := r.Apply(t.Context(), r.change("cart", "1.1", settings.Git{}))
			r.git("merge-base", "--is-ancestor", "rival", "main")
			if name == "elsewhere" {
				r.check(err)
				r.wantTag("main", "cart", "1.1")
			} else {
				r.wantBlocked(err, "holds 0.9")
				r.wantTag("main", "cart", "0.9")
			}
		})
	}
}

func TestAProtectedBranchBlocks(t *testing.T) {
	t.Parallel()
	r := newRig(t, "cart")
	r.check(r.repo.Hook("pre-receive", "cat >/dev/null; echo 'main is locked down by policy' >&2; exit 1"))
	_, err := r.Apply(t.Context(), r.change("cart", "1.1", settings.Git{}))
	r.wantBlocked(err, "main is locked down by policy", "writeBack: pr")
	// The refused commit is not mistaken for the branch afterwards.
	r.check(r.repo.Hook("pre-receive", "cat >/dev/null"))
	r.apply(r.change("cart", "1.1", settings.Git{}), target.Committed)
	r.wantTag("main", "cart", "1.1")
}

func TestOneRefusedCommitDoesNotHoldUpItsBatch(t *testing.T) {
	t.Parallel()
	r := newRig(t, "a", "b", "frozen")
	r.check(r.repo.Hook("pre-receive", "read old new ref; git diff --quiet $old $new -- apps/frozen.yaml"))
	refusal := make(chan error)
	go func() {
		_, err := r.Apply(t.Context(), r.change("frozen", "1.1", settings.Git{}))
		refusal <- err
	}()
	r.together(r.change("a", "1.1", settings.Git{}), r.change("b", "1.1", settings.Git{}))
	r.wantBlocked(<-refusal, "refused the push")
	for name, tag := range map[string]string{"a": "1.1", "b": "1.1", "frozen": "1.0"} {
		r.wantTag("main", name, tag)
	}
}

func TestARefusedTokenBlocksUntilItIsRotated(t *testing.T) {
	t.Parallel()
	r := newRig(t, "cart")
	token := r.secret("expired")
	r.configure("token: {file: " + token + "}")
	change := r.change("cart", "1.1", settings.Git{})
	r.refuses(change, "refused the login")
	r.check(os.WriteFile(token, []byte("\uFEFF"+r.server.Token+"\r\n"), 0o600))
	r.apply(change, target.Committed)
}

func TestATokenFromTheEnvironment(t *testing.T) {
	r := newRig(t, "cart")
	t.Setenv("DEPLOY_TOKEN", r.server.Token)
	r.configure("token: {env: DEPLOY_TOKEN}")
	r.check(r.Check(t.Context(), r.change("cart", "1.1", settings.Git{})))
}

func TestATokenThatCannotPushBlocks(t *testing.T) {
	t.Parallel()
	r := newRig(t, "cart")
	r.git("config", "http.receivepack", "false")
	r.refuses(r.change("cart", "1.1", settings.Git{}), "refused the login")
}

func TestHTTPSWithAPrivateAuthority(t *testing.T) {
	t.Parallel()
	r := newRig(t, "cart")
	front := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(must(url.Parse(r.server.URL))))
	defer front.Close()
	change := r.change("cart", "1.1", settings.Git{Repository: front.URL + "/acme/deploy"})
	r.configure("repositories: " + front.URL + "/acme/*.git")
	r.refuses(change, "not trusted")
	r.configure("repositories: "+front.URL+"/acme/*.git", "ca: "+r.secret(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}))))
	r.apply(change, target.Committed)
}

func TestSSH(t *testing.T) {
	t.Parallel()
	r := newRig(t, "cart")
	way, other := must(r.server.ListenSSH()), must(r.server.ListenSSH())
	use := func(key, hosts string) {
		r.configure("repositories: "+way.URL+"/acme/deploy.git", "sshKey: {file: "+key+"}", "knownHosts: "+hosts)
	}
	// The controller reads over HTTP, and Skeg still goes the administrator's way.
	change := r.change("cart", "1.1", settings.Git{})
	use(way.KeyFile, other.KnownHostsFile)
	r.refuses(change, "host key")
	host, _, _ := strings.Cut(string(must(os.ReadFile(way.KnownHostsFile))), " ")
	_, key, _ := strings.Cut(string(must(os.ReadFile(other.KnownHostsFile))), " ")
	use(way.KeyFile, r.secret(host+" "+key))
	r.refuses(change, "host key", "mismatch")
	use(other.KeyFile, way.KnownHostsFile)
	r.refuses(change, "refused the login")
	use(way.KeyFile, way.KnownHostsFile)
	r.check(r.Check(t.Context(), change))
	r.apply(change, target.Committed)
	r.wantTag("main", "cart", "1.1")
	if r.server.Fetches() != 0 {
		t.Error("it fetched over HTTP")
	}
}

func TestAuthorMessageAndSSHSignature(t *testing.T) {
	t.Parallel()
	r := newRig(t, "cart")
	key := must(rsa.GenerateKey(rand.Reader, 2048))
	r.configure("author: {name: Release Bot, email: ops@example.com}", `message: "chore({{.Name}}): {{range .Images}}{{.NewVersion}}{{end}}"`,
		"signingKey: {file: "+r.secret(string(pem.EncodeToMemory(must(ssh.MarshalPrivateKey(key, "")))))+"}")
	r.apply(r.change("cart", "1.1", settings.Git{}), target.Committed)
	r.git("config", "gpg.ssh.allowedSignersFile", r.secret("ops@example.com "+string(ssh.MarshalAuthorizedKey(must(ssh.NewPublicKey(&key.PublicKey))))))
	r.wantLog("%G? %an <%ae> %s", "G Release Bot <ops@example.com> chore(cart): 1.1")
}

func TestOpenPGPSignature(t *testing.T) {
	t.Parallel()
	r := newRig(t, "cart")
	entity := must(openpgp.NewEntity("Skeg", "", "ops@example.com", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA}))
	r.check(entity.EncryptPrivateKeys([]byte("sesame"), nil))
	var key bytes.Buffer
	armoured := must(armor.Encode(&key, openpgp.PrivateKeyType, nil))
	r.check(entity.SerializePrivateWithoutSigning(armoured, nil))
	r.check(armoured.Close())
	change := r.change("cart", "1.1", settings.Git{})
	r.configure("signingKey: {file: " + r.secret(key.String()) + "}")
	r.refuses(change, "signingKey")
	r.configure("signingKey: {file: "+r.secret(key.String())+"}", "signingPassphrase: {file: "+r.secret("sesame")+"}")
	r.apply(change, target.Committed)
	head, rest, _ := strings.Cut(must(r.repo.Git("cat-file", "commit", "main")), "gpgsig ")
	signature, message, _ := strings.Cut(rest, "\n\n")
	_, err := openpgp.CheckArmoredDetachedSignature(openpgp.EntityList{entity}, strings.NewReader(head+"\n"+message), strings.NewReader(strings.ReplaceAll(signature, "\n ", "\n")), nil)
	r.check(err)
}
