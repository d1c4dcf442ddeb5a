package e2e

import (
	"cmp"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/skeg-sh/skeg/internal/sandbox"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/registry"
)

// limitsFit also counts the mapped pages of the binary and the store, which the cap leaves out.
func limitsFit(e *sandbox.Env) {
	e.T.Helper()
	peak, err := e.Skeg.Process.PeakMemory()
	if e.Check(err); peak > sandbox.MemoryLimit {
		e.T.Errorf("the peak was %d MiB", peak>>20)
	}
}

// limitsShelf holds answers that the fake registry would not make, by their digest or their path below /v2/.
type limitsShelf map[string]string

func (s limitsShelf) serve(w http.ResponseWriter, r *http.Request) bool {
	body := cmp.Or(s[strings.TrimPrefix(r.URL.Path, "/v2/")], s[path.Base(r.URL.Path)])
	if body != "" {
		fmt.Fprint(w, body)
	}
	return body != ""
}

// add serves content under its digest, and returns the fields that describe it.
func (s limitsShelf) add(content string) string {
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content)))
	s[digest] = content
	return fmt.Sprintf(`"digest":%q,"size":%d`, digest, len(content))
}

// tags lists 1.1.0 among so many tags, in an answer of at least so many bytes.
func (s limitsShelf) tags(repo string, count, bytes int) {
	tags := []string{"1.1.0"}
	for i := range count - 1 {
		tags = append(tags, "0.0."+strconv.Itoa(i))
	}
	s[repo+"/tags/list"] = limitsPad(`{"tags":["`+strings.Join(tags, `","`)+`"]}`, bytes)
}

// image makes 1.1.0 an image of the given sizes, inside an index for each width.
func (s limitsShelf) image(repo string, manifestBytes, configBytes int, widths ...int) {
	config := s.add(limitsPad(`{"os":"linux","architecture":"amd64","created":"2100-01-01T00:00:00Z"}`, configBytes))
	top := limitsPad(`{"schemaVersion":2,"config":{"mediaType":"application/vnd.oci.image.config.v1+json",`+config+`}}`, manifestBytes)
	for _, width := range widths {
		top = `{"schemaVersion":2,"manifests":[` + strings.Join(slices.Repeat([]string{"{" + s.add(top) + "}"}, width), ",") + `]}`
	}
	s.add(top)
	s[repo+"/manifests/1.1.0"] = top
}

func limitsPad(text string, bytes int) string {
	return text + strings.Repeat(" ", max(0, bytes-len(text)))
}

func TestLimitsOfARegistrysAnswers(t *testing.T) {
	t.Parallel()
	e, shelf := cluster.NewEnv(t), limitsShelf{}
	cases := map[string]struct {
		// arrange makes the answers as large as they may be, plus over.
		arrange func(repo string, over int)
		refusal string
	}{
		"tags":     {func(repo string, over int) { shelf.tags(repo, 250_000+over, 0) }, "limit of 250000 tags"},
		"page":     {func(repo string, over int) { shelf.tags(repo, 1, 32<<20+over) }, "limit of 32 MiB"},
		"manifest": {func(repo string, over int) { shelf.image(repo, 4<<20+over, 0) }, "limit of 4 MiB"},
		"config":   {func(repo string, over int) { shelf.image(repo, 0, 8<<20+over) }, "limit of 8 MiB"},
		"entries":  {func(repo string, over int) { shelf.image(repo, 0, 0, 10_000+over) }, "limit of 10000 entries"},
		"nesting":  {func(repo string, over int) { shelf.image(repo, 0, 0, slices.Repeat([]int{1}, 3+over)...) }, "nest more than 3 deep"},
	}
	for name, c := range cases {
		for over := range 2 {
			repo := fmt.Sprint(name, over)
			e.Registry.Push(repo, "1.0.0", "1.1.0")
			c.arrange(repo, over)
			// Ordering by build time reads an image all the way down.
			e.Create(sandbox.Deployment(repo, e.Registry.Ref(repo, "1.0.0"), sandbox.Polled("policy=minor", "order=newest")))
		}
	}
	e.Registry.Intercept(shelf.serve)
	e.Start()
	for name, c := range cases {
		e.WantTag(name+"0", "1.1.0")
		e.WantState(target.Deployment, name+"1", target.Waiting, c.refusal)
	}
	limitsFit(e)
}

func TestLimitsOfTagsOrderedByBuildTime(t *testing.T) {
	t.Parallel()
	e := cluster.NewEnv(t)
	for _, count := range []int{2000, 2001} {
		repo := fmt.Sprint("app", count)
		e.Registry.Push(repo, "1.0.0", "1.1.0")
		for i := range count - 1 {
			e.Registry.Tag(repo, fmt.Sprint("1.0.", i+1), "1.0.0")
		}
		e.Create(sandbox.Deployment(repo, e.Registry.Ref(repo, "1.0.0"), sandbox.Polled("policy=minor", "order=newest")))
	}
	e.Start()
	e.WantTag("app2000", "1.1.0")
	e.WantState(target.Deployment, "app2001", target.Held, "there are 2001, and the limit is 2000")
	limitsFit(e)
}

func TestLimitsOfAVote(t *testing.T) {
	t.Parallel()
	e := cluster.NewEnv(t)
	e.Registry.Push("app", "1.0.0", "1.1.0")
	e.Deploy("app", "1.0.0", sandbox.Polled("policy=minor", "approvals=2"))
	e.Start()
	approvalsOpen(e, map[string]int{"1.1.0": 0})
	vote := func(voter, comment string, status int, says string) {
		t.Helper()
		resp := e.Admin(http.MethodPost, "/v1/approvals", map[string]string{"identifier": approvalName(e, "app", "1.1.0"), "voter": voter, "comment": comment})
		if resp.Status != status || !strings.Contains(string(resp.Body), says) {
			t.Fatalf("%.20s got %d %.200s, want %d with %q", voter, resp.Status, resp.Body, status, says)
		}
	}
	vote(strings.Repeat("é", 257), "", http.StatusBadRequest, "at most 256")
	vote("first", strings.Repeat("é", 2001), http.StatusBadRequest, "at most 2000")
	vote(strings.Repeat("é", 256), strings.Repeat("é", 2000), http.StatusOK, "")
}

// limitsFlood sends webhooks until one is refused, and returns how many were taken.
func limitsFlood(e *sandbox.Env) (taken int) {
	e.T.Helper()
	for ; ; taken++ {
		resp, err := e.Skeg.Announce(e.Registry.Name("app"), fmt.Sprintf("1.%d.0", taken+2))
		if e.Check(err); resp.Status == http.StatusServiceUnavailable && strings.Contains(string(resp.Body), "send it again") {
			return taken
		} else if resp.Status != http.StatusOK || taken > 20_000 {
			e.T.Fatalf("webhook %d got %d %s", taken, resp.Status, resp.Body)
		}
	}
}

func TestLimitsOfPushesThatWaitForATarget(t *testing.T) {
	t.Parallel()
	e := cluster.NewEnv(t)
	e.Registry.Push("app", "1.0.0", "1.1.0")
	e.Deploy("app", "1.0.0", sandbox.Settings("policy=minor"))
	e.Start("REGISTRY_TIMEOUT=5m")
	asked, answer := make(chan struct{}), make(chan struct{})
	ask := sync.OnceFunc(func() { close(asked) })
	e.Registry.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		ask()
		select {
		case <-answer:
		case <-r.Context().Done():
		}
		return false
	})
	e.Announce("app", "1.1.0")
	<-asked
	if taken := 1 + limitsFlood(e); taken != 1000 {
		t.Errorf("%d webhooks were taken", taken)
	}
	close(answer)
	e.WantTag("app", "1.1.0")
	limitsFit(e)
}

func TestLimitsOfARequestsHeaders(t *testing.T) {
	t.Parallel()
	e := cluster.NewEnv(t)
	e.Start()
	for size, want := range map[int]int{60 << 10: http.StatusOK, 80 << 10: http.StatusRequestHeaderFieldsTooLarge} {
		if got := e.Call(http.MethodGet, "/healthz", nil, "X-Padding", strings.Repeat("x", size)).Status; got != want {
			t.Errorf("%d bytes got %d, want %d", size, got, want)
		}
	}
}

func TestLimitsOfSignatures(t *testing.T) {
	t.Parallel()
	e := cluster.NewEnv(t)
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	der, err := x509.MarshalPKIXPublicKey(key.Public())
	e.Check(err)
	e.Create(&corev1.ConfigMap{Name: "keys", Data: map[string]string{"key": string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))}})

	// Each image has one valid signature of this size, which is read after the others.
	cases := map[string]struct {
		size, others int
		asReferrers  string // the others' artifact type
		refusal      string
	}{
		"large":         {size: 1 << 20},
		"too-large":     {size: 1<<20 + 1, refusal: "limit of 1 MiB"},
		"layers":        {others: 99},
		"more-layers":   {others: 100, refusal: "more than 100 signatures"},
		"bundles":       {others: 99, asReferrers: "application/vnd.dev.sigstore.bundle.v0.3+json"},
		"more-bundles":  {others: 100, asReferrers: "application/vnd.dev.sigstore.bundle.v0.3+json", refusal: "more than 100 signatures"},
		"attached":      {others: 9_999, asReferrers: "application/spdx+json"},
		"more-attached": {others: 10_000, asReferrers: "application/spdx+json", refusal: "limit of 10000 entries"},
	}
	attached := limitsShelf{}
	for name, c := range cases {
		digest := e.Registry.Push(name, "1.0.0", "1.1.0")
		claim := fmt.Sprintf(`{"critical":{"type":"cosign container image signature","image":{"docker-manifest-digest":%q}}}`, digest)
		claim = limitsPad(claim, c.size)
		layers := fmt.Sprintf(`{"mediaType":"application/vnd.dev.cosign.simplesigning.v1+json",%s,"annotations":{"dev.cosignproject.cosign/signature":%q}}`,
			attached.add(claim), base64.StdEncoding.EncodeToString(ed25519.Sign(key, []byte(claim))))
		if c.asReferrers == "" {
			layers += strings.Repeat(`,{"mediaType":"text/plain"}`, c.others)
		}
		manifest := `{"schemaVersion":2,"layers":[` + layers + `]}`
		if signature := attached.add(manifest); c.asReferrers == "" {
			attached[name+"/manifests/"+registry.AttachmentTag(digest)+".sig"] = manifest
		} else {
			other := fmt.Sprintf(`{"artifactType":%q,%s},`, c.asReferrers, attached.add(`{"schemaVersion":2}`))
			attached[name+"/referrers/"+digest] = `{"schemaVersion":2,"manifests":[` + strings.Repeat(other, c.others) + "{" + signature + "}]}"
		}
		e.Deploy(name, "1.0.0", sandbox.Settings("policy=minor", "trigger=poll", "verifyKey=configmap/keys"))
	}
	e.Registry.Intercept(attached.serve)
	e.Start()
	for name, c := range cases {
		if c.refusal == "" {
			e.WantImage(name, e.Registry.Ref(name, "1.1.0")+"@"+e.Registry.Digest(name, "1.1.0"))
		} else {
			e.WantState(target.Deployment, name, target.Waiting, c.refusal)
		}
	}
}

func TestLimitsOfTheSearchForATag(t *testing.T) {
	t.Parallel()
	e := cluster.NewEnv(t)
	for i := range 202 {
		e.Registry.Push("app", fmt.Sprint("1.0.", i))
	}
	polled := sandbox.Settings("policy=minor", "trigger=poll")
	for name, tag := range map[string]string{"among-200": "1.0.2", "below-200": "1.0.1"} {
		e.Create(sandbox.Deployment(name, e.Registry.Name("app")+"@"+e.Registry.Digest("app", tag), polled))
	}
	e.Start()
	e.WantState(target.Deployment, "below-200", target.Blocked, "none of the likely ones has its digest")
	e.Eventually(func() error {
		if image := e.Image("among-200"); !strings.HasSuffix(image, e.Registry.Digest("app", "1.0.201")) {
			return fmt.Errorf("it runs %s", image)
		}
		return nil
	})
}

func TestLimitsOfMemoryReachTheCollector(t *testing.T) {
	t.Parallel()
	for own, want := range map[string]string{"": "3e+08", "200000000": "2e+08"} {
		e := cluster.NewEnv(t)
		e.Start("MEMORY_LIMIT=400000000", "GOMEMLIMIT="+own)
		if metrics := string(e.Call(http.MethodGet, "/metrics", nil).Body); !strings.Contains(metrics, "\ngo_gc_gomemlimit_bytes "+want+"\n") {
			t.Errorf("with GOMEMLIMIT=%q the limit is not %s", own, want)
		}
	}
}
