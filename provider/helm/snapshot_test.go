package helm

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"helm.sh/helm/v3/pkg/release"

	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/registry"
)

func TestSnapshot(t *testing.T) {
	t.Parallel()
	p := testProvider()
	r := install(files{
		"values.yaml": valuesYAML("{repository: image.repository, tag: image.tag, imagePullSecret: extra, releaseNotes: notes}", "image: {repository: "+repo+`, tag: ""}`),
		"templates/app.yaml": deployment("app", "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}") +
			"      serviceAccountName: runner\n      imagePullSecrets: [{name: pull}]\n",
		"templates/far.yaml":  strings.Replace(deployment("far", "db:5"), "metadata:", "metadata:\n  namespace: other", 1),
		"templates/hook.yaml": job("migrate", "tools:1"),
	}, "")
	got := p.describe(contentsOf(p, r)).at(revision{number: 7, status: release.StatusDeployed}).target
	want := []target.Slot{{
		Name: "image.repository", Kind: target.Value, Ref: ref(repo + ":1.0.0"), Reapplied: true, ReleaseNotes: "notes",
		Access: registry.Access{Namespace: "shop", ServiceAccount: "runner", Secrets: []string{"pull"}, Extra: "extra"},
	}}
	if diff := cmp.Diff(want, got.Slots); diff != "" || got.Generation != 7 || got.Blocked+got.Busy != "" || !slices.Equal(got.Members, []target.ID{"deployment/shop/app"}) {
		t.Errorf("got %+v\n%s", got, diff)
	}

	if images := got.MemberImages; len(images) != 1 || !slices.Equal(images["deployment/shop/app"], []registry.Ref{ref(repo + ":1.0.0")}) {
		t.Errorf("the members' images are %v", images)
	}

	r.Info.Description = "Rollback to 1"
	s := p.describe(contentsOf(p, r))
	if s.target.Slots[0].Reapplied || s.target.UID != got.UID || s.target.UID == p.describe(contentsOf(p, install(nil, ""))).target.UID {
		t.Errorf("after a rollback: %+v", s.target)
	}
	if busy := s.at(revision{number: 8, status: release.StatusPendingUpgrade}).target.Busy; busy != "revision 8 of the release is pending-upgrade" {
		t.Errorf("busy with %q", busy)
	}
	for _, ours := range []bool{true, false} {
		if blocked := s.at(revision{number: 8, status: release.StatusFailed, ours: ours}).target.Blocked; (blocked == "") != ours {
			t.Errorf("a failed revision (Skeg's: %v) blocks with %q", ours, blocked)
		}
	}
}

func TestWhatBlocksARelease(t *testing.T) {
	t.Parallel()
	p := testProvider()
	entry := func(images string) files {
		return files{"values.yaml": valuesYAML(images, imageValues, "password: Hunter2", "other: nginx", "worker: {enabled: false}")}
	}
	flux := files{"templates/app.yaml": strings.Replace(deployment("app", fromValue), "metadata:", "metadata:\n  labels: {"+fluxName+": app, "+fluxNamespace+": flux}", 1)}
	for _, c := range []struct {
		files     files
		set, want string
	}{
		{entry("{repository: imgae.repository, tag: image.tag}"), "", "did you mean image.repository?"},
		{entry("{repository: image.repository, tag: image.tga}"), "", "tag: image.tga, but the values have no"},
		{entry("{repository: image.repository, tag: image}"), "", "no text at that path"},
		{entry("{repository: image.repository, tag: image.tag, digest: keel.images}"), "", "no text at that path"},
		{entry("{repository: example.test/app, tag: image.tag}"), "", "not the value itself"},
		{entry(`{repository: ".", tag: image.tag}`), "", "no repository path"},
		{entry("{repository: password}"), "", "is not an image's name"},
		{entry("{repository: other}"), "", "no object of the release uses nginx"},
		{entry(oneImage + ", {repository: other}"), "", ""},
		{entry(oneImage + ", {repository: worker.image}"), "", ""},
		{entry("{repository: api.image.repository, tag: api.image.tagg}").with(subchart), "api.image.tag=1.0.0", "did you mean api.image.tag?"},
		{flux, "", "Flux's helm-controller owns this release (HelmRelease flux/app)"},
		{flux, "keel.writeBack=git", ""},
	} {
		got := p.describe(contentsOf(p, install(c.files, c.set))).target.Blocked
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") || strings.Contains(got, "Hunter2") {
			t.Errorf("%v: blocked with %q, want %q", c.files, got, c.want)
		}
	}
	off := install(files{"values.yaml": valuesYAML(twoImages, imageValues, workerValues)}, "worker.enabled=false")
	if slots := p.describe(contentsOf(p, off)).target.Slots; len(slots) != 1 || slots[0].Name != "image.repository" {
		t.Errorf("beside a worker that is switched off, the slots are %v", slots)
	}
	if got := p.describe(contentsOf(p, install(nil, "keel=null"))).target; got != nil {
		t.Errorf("a release without a block is %+v", got)
	}
}

func TestMembersOfAList(t *testing.T) {
	t.Parallel()
	p := testProvider()
	item := func(name, image string) string {
		return "- " + strings.ReplaceAll(deployment(name, image), "\n", "\n  ") + "\n"
	}
	got := p.describe(contentsOf(p, install(files{"templates/app.yaml": "kind: List\nitems:\n" + item("db", "db:5") + item("app", fromValue)}, ""))).target
	want := map[target.ID][]registry.Ref{"deployment/shop/db": {ref("db:5")}, "deployment/shop/app": {ref(repo + ":1.0.0")}}
	if diff := cmp.Diff(want, got.MemberImages); diff != "" {
		t.Error(diff)
	}
}
