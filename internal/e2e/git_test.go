package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/skeg-sh/skeg/internal/sandbox"
	"github.com/skeg-sh/skeg/internal/sandbox/gitserver"
	"github.com/skeg-sh/skeg/internal/target"
)

func TestGitEditsTheOverrideFileThatArgoReads(t *testing.T) {
	t.Parallel()
	g := newGitEnv(t)
	argo, team := g.NewNamespace(), g.NewNamespace()
	// Argo CD's namespace is neither Skeg's nor the default. Each folder also has the file that it would not read.
	apps := []struct{ name, namespace, instance, ignored string }{
		{"inside", argo, "inside", argo + "_inside"},
		{"outside", team, team + "_outside", "outside"},
	}
	files := gitOverlay(gitserver.Files{}, "other")
	for _, app := range apps {
		for _, instance := range []string{app.instance, app.ignored} {
			gitOverlay(files, app.name)["prod/"+app.name+"/.argocd-source-"+instance+".yaml"] = "kustomize:\n  images:\n  - REGISTRY/" + app.name + ":1.9\n"
		}
	}
	g.create(files)
	for _, app := range apps {
		g.Registry.Push(app.name, "1.9", "1.10")
		// Only the second source has the workload.
		g.application(app.namespace, app.name, argo, fmt.Sprintf("{sources: [{repoURL: %[1]q, path: base/other}, {repoURL: %[1]q, path: prod/%[2]s}]}", g.repo.URL, app.name), app.name)
		g.Deploy(app.name, "1.9", g.tracked(app.instance, app.name))
	}
	g.Start()
	for _, app := range apps {
		g.wantStage(target.Deployment, app.name, target.Committed)
		g.wantRendered(g.kustomize("main", "prod/"+app.name, ".argocd-source-"+app.instance+".yaml"), g.Registry.Ref(app.name, "1.10"))
		if ignored := "prod/" + app.name + "/.argocd-source-" + app.ignored + ".yaml"; g.read(ignored) != files[ignored] {
			t.Errorf("%s was changed", ignored)
		}
		g.wantAnnotation(gitApplication, app.namespace, app.name, "argocd.argoproj.io/refresh")
		if tag := g.Tag(app.name); tag != "1.9" {
			t.Errorf("the workload was patched to %s", tag)
		}
	}
}

func TestGitLeavesOneEntryForADigest(t *testing.T) {
	t.Parallel()
	g := newGitEnv(t)
	old := g.Registry.Push("web", "dev")
	const override = "prod/web/.argocd-source-web.yaml"
	g.create(gitOverlay(gitserver.Files{override: "kustomize:\n  images:\n  - REGISTRY/web@" + old + "\n  - REGISTRY/web:dev@" + old + "\n"}, "web"))
	g.application(g.NS, "web", g.NS, g.source("prod/web"), "web")
	g.Deploy("web", "dev@"+old, g.tracked("web", "web", "policy=force", "matchTag=true"))
	image := g.Registry.Ref("web", "dev@"+g.Registry.Push("web", "dev"))
	g.Start("ARGOCD_NAMESPACE=" + g.NS)
	g.wantStage(target.Deployment, "web", target.Committed)
	if got := g.read(override); got != "kustomize:\n  images:\n  - "+image+"\n" {
		t.Errorf("the file is\n%s", got)
	}
	g.wantRendered(g.kustomize("main", "prod/web", filepath.Base(override)), image)
}

func TestGitFollowsAFluxCommitToTheClusterAndBack(t *testing.T) {
	t.Parallel()
	g := newGitEnv(t)
	files := gitOverlay(gitserver.Files{}, "web")
	g.create(files)
	g.Registry.Push("web", "1.9")
	g.Registry.Push("web", "1.10")
	g.deployLabelled("web", g.flux("apps", "./prod/web", "web_apps_Deployment"), sandbox.Polled("policy=minor", "writeBack=git", "approvals=1", "rolloutTimeout=2s"))
	g.Start()
	g.WantState(target.Deployment, "web", target.Waiting, "approval")
	if g.repo.Pushes() != 0 {
		t.Fatal("it pushed before the vote")
	}
	g.Vote("approve", "deployment/"+g.NS+"/web:1.10", "reviewer")
	g.wantStage(target.Deployment, "web", target.Committed)
	g.wantRendered(g.kustomize("main", "prod/web", ""), g.Registry.Ref("web", "1.10"))
	if got := g.read("prod/web/kustomization.yaml"); got != files["prod/web/kustomization.yaml"]+"images:\r\n  - name: "+g.Registry.Name("web")+"\r\n    newTag: \"1.10\"\r\n" {
		t.Errorf("the overlay is %q", got)
	}
	g.wantAnnotation(gitRepository, g.NS, "apps", "reconcile.fluxcd.io/requestedAt")

	commit, err := g.repo.Git("rev-parse", "main")
	g.Check(err)
	if warning := g.WantWarning("has not changed").Message; !strings.Contains(warning, commit[:10]) || !strings.Contains(warning, "prod/web/kustomization.yaml") {
		t.Errorf("the warning lacks the commit or the file: %s", warning)
	}
	g.SetImage("web", g.Registry.Ref("web", "1.10"))
	g.WantStatus(target.Deployment, "web", "in the cluster", func(s target.Status) bool { return s.Update != nil && s.Update.Stage != target.Committed })

	if answer := g.Admin(http.MethodPost, "/v1/targets/deployment/"+g.NS+"/web/rollback", nil); answer.Status >= http.StatusMultipleChoices {
		t.Fatalf("the rollback answered %d: %s", answer.Status, answer.Body)
	}
	g.wantStage(target.Deployment, "web", target.Committed)
	g.wantRendered(g.kustomize("main", "prod/web", ""), g.Registry.Ref("web", "1.9"))
	if tag := g.Tag("web"); tag != "1.10" {
		t.Errorf("the rollback patched the workload to %s", tag)
	}
}

func TestGitEditsValuesOfASecondSourceOverSSH(t *testing.T) {
	t.Parallel()
	g := newGitEnv(t)
	g.create(gitserver.Files{"envs/prod.yaml": "\uFEFF# Production\nimage:\n  tag: 1.9 # moved by Skeg\n"})
	way, err := g.server.ListenSSH()
	g.Check(err)
	g.Registry.Push("web", "1.9", "1.10")
	g.application(g.NS, "web", g.NS, fmt.Sprintf(`{sources: [{repoURL: "https://charts.example", chart: app, targetRevision: 0.1.0, helm: {valueFiles: [$values/envs/prod.yaml]}},
		{repoURL: "%s/acme/deploy.git", targetRevision: main, ref: values}]}`, way.URL), "web")
	g.deployLabelled("web", map[string]string{"app.kubernetes.io/instance": "web"}, sandbox.Polled("policy=minor", "writeBack=git"))
	g.Start("ARGOCD_NAMESPACE="+g.NS, "GIT_CREDENTIALS_FILE="+g.File("git.yaml", fmt.Sprintf(
		"credentials: [{repositories: [%q], paths: [envs], namespaces: [%s], sshKey: {file: %s}, knownHosts: %s}]", way.URL+"/acme/*", g.NS, way.KeyFile, way.KnownHostsFile)))
	g.wantStage(target.Deployment, "web", target.Committed)
	chart := g.Folder(sandbox.Chart(g.Registry.Name("web"), "1.0", "policy: never"))
	g.wantRendered(g.Helm("template", "web", chart, "-f", filepath.Join(g.checkout("main"), "envs/prod.yaml")), g.Registry.Ref("web", "1.10"))
}

func TestGitEditsTheHelmReleaseOfARelease(t *testing.T) {
	t.Parallel()
	g := newGitEnv(t)
	const head = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: web}\nspec:\n  values:\n"
	g.create(gitserver.Files{"apps/web.yaml": head + "    replicas: 1\n"})
	g.Registry.Push("web", "1.9", "1.10")
	g.flux("apps", "apps", "web_helm.toolkit.fluxcd.io_HelmRelease")
	g.object(gitHelmRelease, g.NS, "web", "metadata: {labels: {%[1]s/name: apps, %[1]s/namespace: %[2]s}}", gitKustomization.Group, g.NS)
	files := sandbox.Chart(g.Registry.Name("web"), "1.9", `policy: minor, trigger: poll, pollSchedule: "@every 1s", writeBack: git`)
	// Flux's post-renderer adds these labels.
	files["templates/app.yaml"] = strings.Replace(files["templates/app.yaml"], "metadata:\n",
		fmt.Sprintf("metadata:\n  labels: {%[1]s/name: web, %[1]s/namespace: %[2]s}\n", gitHelmRelease.Group, g.NS), 1)
	chart := g.Install("web", files)
	g.Start("HELM3_PROVIDER=true")
	g.wantStage(target.Release, "web", target.Committed)
	if tag := g.Tag("web"); tag != "1.9" {
		t.Errorf("the release was upgraded to %s", tag)
	}
	g.Helm("upgrade", "web", chart, "--disable-openapi-validation", "-f", g.File("values.yaml", strings.TrimPrefix(g.read("apps/web.yaml"), head)))
	g.WantTag("web", "1.10")
	g.wantStage(target.Release, "web", target.Rolling)
}

func TestGitRebuildsAPullRequestFromTheBase(t *testing.T) {
	t.Parallel()
	g := newGitEnv(t)
	g.create(gitOverlay(gitserver.Files{}, "web"))
	g.Registry.Push("web", "1.9", "1.10")
	g.deployLabelled("web", g.flux("apps", "prod/web", "web_apps_Deployment"), sandbox.Polled("policy=minor", "writeBack=pr"))
	g.Start()
	g.wantStage(target.Deployment, "web", target.Proposed)
	head := g.repo.Pulls()[0].Head
	g.wantRendered(g.kustomize(head, "prod/web", ""), g.Registry.Ref("web", "1.10"))

	// A restart pushes nothing, and still hears of the rejection.
	g.Kill()
	g.repo.EditPull(1, func(p *gitserver.Pull) { p.Closed = true })
	g.Start()
	g.WantState(target.Deployment, "web", target.Held, "rejected")
	if pushes, pulls := g.repo.Pushes(), len(g.repo.Pulls()); pushes != 1 || pulls != 1 {
		t.Fatalf("%d pushes and %d pull requests", pushes, pulls)
	}

	// The branch is still there when the base gains a file with a marker.
	g.Check(g.repo.Commit("main", gitserver.Files{
		"prod/web/kustomization.yaml": "resources: [web.yaml]\n",
		"prod/web/web.yaml":           strings.TrimSpace(sandbox.DeploymentYAML("web", g.Registry.Ref("web", "1.9"))) + ` # {"$imagepolicy": "flux-system:web"}`,
	}))
	g.Registry.Push("web", "1.11")
	g.wantStage(target.Deployment, "web", target.Proposed)
	changed, err := g.repo.Git("diff", "--name-only", "main", head)
	if g.Check(err); changed != "prod/web/web.yaml\n" {
		t.Fatalf("the branch differs from its base in %q", changed)
	}
	g.Check(g.repo.Merge(2))
	g.wantStage(target.Deployment, "web", target.Committed)
	g.wantRendered(g.kustomize("main", "prod/web", ""), g.Registry.Ref("web", "1.11"))
	g.wantAnnotation(gitRepository, g.NS, "apps", "reconcile.fluxcd.io/requestedAt")
}

func TestGitKeepsAPausedNeighbourStill(t *testing.T) {
	t.Parallel()
	g := newGitEnv(t)
	g.create(gitserver.Files{"prod/Chart.yaml": "name: web", "prod/values.yaml": "image: {repository: 'REGISTRY/web', tag: '1.9'}"})
	g.Registry.Push("web", "1.9", "1.10")
	g.application(g.NS, "shop", g.NS, g.source("prod"), "web", "worker")
	g.Deploy("web", "1.9", g.tracked("shop", "web", "trigger=default"))
	g.Create(sandbox.Deployment("worker", g.Registry.Ref("web", "1.9"), g.tracked("shop", "worker", "trigger=default", "approvals=1")))
	if plan, _ := g.Command("plan"); !strings.Contains(plan, "past its approvals") || !strings.Contains(plan, "0 of 1") || g.repo.Pushes() != 0 {
		t.Errorf("%d pushes, and the plan is\n%s", g.repo.Pushes(), plan)
	}

	g.Annotate("worker", map[string]string{"keel.sh/approvals": "0"})
	g.Start()
	command := func(name, verb string) {
		if answer := g.Admin(http.MethodPost, "/v1/targets/deployment/"+g.NS+"/"+name+"/"+verb, nil); answer.Status >= http.StatusMultipleChoices {
			t.Fatalf("%s answered %d: %s", verb, answer.Status, answer.Body)
		}
	}
	command("worker", "pause")
	g.Announce("web", "1.10")
	g.WantState(target.Deployment, "web", target.Blocked, "which is paused")
	if g.repo.Pushes() != 0 {
		t.Fatal("it pushed past the pause")
	}
	command("worker", "resume")
	g.wantStage(target.Deployment, "worker", target.Committed)

	// The cluster never had the commit, so its rollback restores the very bytes and waits for no sync.
	command("worker", "rollback")
	g.wantStage(target.Deployment, "worker", target.Rolling)
	if got := g.read("prod/values.yaml"); !strings.HasSuffix(got, "tag: '1.9'}") {
		t.Errorf("the values are %s", got)
	}
}

func TestGitClosesAPullRequestThatIsMoot(t *testing.T) {
	t.Parallel()
	g := newGitEnv(t)
	g.create(gitOverlay(gitOverlay(gitserver.Files{}, "passed"), "deleted"))
	for _, name := range []string{"passed", "deleted"} {
		g.Registry.Push(name, "1.9", "1.10")
		g.deployLabelled(name, g.flux(name, "prod/"+name, name+"_apps_Deployment"), sandbox.Polled("policy=minor", "writeBack=pr"))
	}
	g.Start()
	g.wantStage(target.Deployment, "passed", target.Proposed)
	g.wantStage(target.Deployment, "deleted", target.Proposed)
	g.SetImage("passed", g.Registry.Ref("passed", "2.0"))
	g.Kubectl("delete", "deployment", "deleted")
	g.Eventually(func() error {
		if pulls := g.repo.Pulls(); len(pulls) != 2 || !pulls[0].Closed || !pulls[1].Closed {
			return fmt.Errorf("want both closed, got %+v", pulls)
		}
		return nil
	})
}

func TestGitBlocksWithTheCause(t *testing.T) {
	t.Parallel()
	g := newGitEnv(t)
	files := gitserver.Files{"prod/broken/kustomization.yaml": "resources:\n- a\n b: c\n"}
	reasons := map[string]string{
		"copied": "names another object", "forged": "does not list it", "labelled": "does not list deployment", "unmarked": "no mark",
		"overridden": "overrides Git", "broken": "prod/broken/kustomization.yaml cannot be read", "pinned": "follows tag v1",
		"twice": "could be set by base/twice/app.yaml",
	}
	for _, name := range []string{"copied", "forged", "labelled", "overridden", "pinned", "twice"} {
		gitOverlay(files, name)
	}
	g.create(files)
	for name := range reasons {
		g.Registry.Push(name, "1.9", "1.10")
	}
	g.application(g.NS, "bank", g.NS, g.source("prod/forged"), "vault")
	g.Deploy("copied", "1.9", g.tracked("bank", "vault"))
	g.Deploy("forged", "1.9", g.tracked("bank", "forged"))
	plain := sandbox.Polled("policy=minor", "writeBack=git")
	g.Deploy("unmarked", "1.9", plain)
	g.deployLabelled("labelled", g.flux("bank", "prod/labelled", "vault_apps_Deployment"), plain)
	g.deployLabelled("pinned", g.flux("pinned", "prod/pinned", "pinned_apps_Deployment"), plain)
	g.Kubectl("patch", "gitrepositories."+gitRepository.Group, "pinned", "--type=merge", `--patch={"spec":{"ref":{"tag":"v1"}}}`)
	g.application(g.NS, "broken", g.NS, g.source("prod/broken"), "broken")
	g.application(g.NS, "twice", g.NS, fmt.Sprintf("{sources: [{repoURL: %[1]q, path: base/twice}, {repoURL: %[1]q, path: prod/twice}]}", g.repo.URL), "twice")
	g.Deploy("twice", "1.9", g.tracked("twice", "twice"))
	g.Deploy("broken", "1.9", g.tracked("broken", "broken"))
	g.application(g.NS, "overridden", g.NS, g.source(fmt.Sprintf("prod/overridden, kustomize: {images: [%q]}", g.Registry.Ref("overridden", "1.9"))), "overridden")
	g.Deploy("overridden", "1.9", g.tracked("overridden", "overridden"))
	g.Start("ARGOCD_NAMESPACE=" + g.NS)
	for name, reason := range reasons {
		g.WantState(target.Deployment, name, target.Blocked, reason)
	}
	g.WantWarning("overrides Git")
	g.Skeg.Env = append(g.Skeg.Env, "GIT_CREDENTIALS_FILE=")
	if plan, _ := g.Command("plan"); !strings.Contains(plan, "GIT_CREDENTIALS_FILE") || g.repo.Pushes() != 0 {
		t.Errorf("%d pushes, and with no credentials the plan is\n%s", g.repo.Pushes(), plan)
	}
}

func (g *gitEnv) ownerRequests(verb string) (count int) {
	for _, request := range g.APIRequests() {
		if (strings.Contains(request.URI, "/applications") || strings.Contains(request.URI, "fluxcd.io")) && strings.HasPrefix(request.Verb, verb) {
			count++
		}
	}
	return count
}

func TestGitCostsTheDirectPathNothing(t *testing.T) {
	t.Parallel()
	g := newGitEnv(t)
	g.Registry.Push("web", "1.9", "1.10")
	annotations := g.tracked("web", "web")
	delete(annotations, "keel.sh/writeBack")
	g.Deploy("web", "1.9", annotations)
	g.Start()
	g.WantTag("web", "1.10")
	if count := g.ownerRequests(""); count != 0 {
		t.Errorf("%d requests for Argo CD's or Flux's objects", count)
	}
}

func TestGitKeepsEventsBehindItsPush(t *testing.T) {
	t.Parallel()
	g := newGitEnv(t)
	g.create(gitOverlay(gitserver.Files{}, "web"))
	// The host holds the push while this file exists.
	hold := g.File("hold", "")
	g.Check(g.repo.Hook("pre-receive", fmt.Sprintf("while [ -e %q ]; do sleep 0.05; done", hold)))
	g.Registry.Push("web", "1.9", "1.10")
	g.deployLabelled("web", g.flux("web", "prod/web", "web_apps_Deployment"), sandbox.Polled("policy=minor", "writeBack=git"))
	g.Start()
	g.wantStage(target.Deployment, "web", target.Writing)
	g.Deploy("typo", "1.9", sandbox.Settings("policy=minro"))
	g.Consistently(func() error {
		if events := g.Events(); len(events) > 0 {
			return fmt.Errorf("an Event went ahead of the push: %s", events[0].Message)
		}
		return nil
	})
	g.Check(os.Remove(hold))
	g.wantStage(target.Deployment, "web", target.Committed)
	g.WantWarning("minro")
}

// BenchmarkGitHundredWorkloads times one webhook until 100 overlays of one Application are pushed.
func BenchmarkGitHundredWorkloads(b *testing.B) {
	g := newGitEnv(b)
	files, names := gitserver.Files{"prod/kustomization.yaml": "resources:\n"}, []string{}
	for i := range 100 {
		name := fmt.Sprint("app", i)
		names = append(names, name)
		gitOverlay(files, name)["base/"+name+"/app.yaml"] = sandbox.DeploymentYAML(name, "REGISTRY/web:1.9")
		files["prod/kustomization.yaml"] += "- " + name + "\n"
	}
	g.create(files)
	g.application(g.NS, "all", g.NS, g.source("prod"), names...)
	g.Registry.Push("web", "1.9")
	for _, name := range names {
		g.Create(sandbox.Deployment(name, g.Registry.Ref("web", "1.9"), g.tracked("all", name, "trigger=default")))
	}
	g.Start("ARGOCD_NAMESPACE=" + g.NS)
	rounds := 0
	for b.Loop() {
		tag, pushes := fmt.Sprint("1.", 10+rounds), g.repo.Pushes()
		rounds++
		g.Registry.Push("web", tag)
		g.Announce("web", tag)
		began := time.Now()
		g.Eventually(func() error {
			found, _ := g.repo.Git("grep", "-l", `newTag: "`+tag+`"`, "main") // fails while there is none
			if count := strings.Count(found, "\n"); count != len(names) {
				return fmt.Errorf("%d are updated", count)
			}
			return nil
		})
		if pushes = g.repo.Pushes() - pushes; pushes > 3 || time.Since(began) > 5*time.Second {
			b.Errorf("%d pushes in %s", pushes, time.Since(began))
		}
	}
	b.ReportMetric(float64(g.repo.Pushes())/float64(rounds), "pushes/op")
	b.ReportMetric(float64(g.server.Fetches())/float64(rounds), "fetches/op")
	b.ReportMetric(float64(g.ownerRequests("get"))/float64(rounds), "application-reads/op")
}
