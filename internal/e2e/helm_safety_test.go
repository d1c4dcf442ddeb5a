package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skeg-sh/skeg/internal/sandbox"
)

func TestHelmBlocksOnlyTheReleaseAtFault(t *testing.T) {
	t.Parallel()
	e := cluster.NewEnv(t)
	const changed = `{{ if ne .Values.image.tag "1.0.0" }}`
	app := func(image string) string { return sandbox.DeploymentYAML("{{ .Release.Name }}", image) }
	releases := []struct{ name, file, text, want string }{
		{"appversion", "templates/app.yaml", app("{{ .Values.image.repository }}:{{ .Chart.AppVersion }}"), "{{ .Values.image.tag | default .Chart.AppVersion }}"},
		{"refusal", "templates/guard.yaml", changed + `{{ fail "unsupported version" }}{{ end }}`, "unsupported version"},
		{"leak", "templates/guard.yaml", changed + `{{ fail (lookup "v1" "Secret" .Release.Namespace "db" | toJson) }}{{ end }}`, "depends on a Secret"},
		{"endless", "templates/guard.yaml", changed + `{{ $d := dict }}{{ $_ := set $d "d" $d }}{{ print $d }}{{ end }}`, "rendering the chart was stopped"},
		{"immutable", "templates/job.yaml", strings.Replace(helmHook("once", "none", helmImage), "helm.sh/hook", "note", 1), "field is immutable"},
		{"grows", "templates/new.yaml", changed + "{apiVersion: v1, kind: ConfigMap, metadata: {name: new}}{{ end }}", "add ConfigMap new"},
		{"flux", "templates/app.yaml", strings.Replace(app(helmImage), "metadata:", "metadata:\n  labels: {helm.toolkit.fluxcd.io/name: flux}", 1), "helm-controller"},
	}
	e.Create(&corev1.Secret{Name: "db", StringData: map[string]string{"password": "hunter2"}})
	e.Create(&corev1.Secret{
		Name: "sh.helm.release.v1.garbage.v1", Labels: map[string]string{"owner": "helm", "name": "garbage", "version": "1", "status": "deployed"},
		StringData: map[string]string{"release": "not a release"},
	})
	for _, r := range releases {
		e.Install(r.name, helmChart(e, "web", helmPolled+", approvals: 1", r.file, r.text))
	}
	e.Install("mistyped", helmChart(e, "web", helmPolled+", aprovals: 1"))
	e.Install("wrongpath", helmChart(e, "web", helmPolled), "--set-json", `keel.images=[{"repository": "imgae.repository", "tag": "image.tag"}]`)
	e.Install("hotfix", helmChart(e, "web", helmPolled))
	e.SetImage("hotfix", e.Registry.Ref("web", "2.0.0"))
	e.Install("good", helmChart(e, "web", helmPolled))
	e.Registry.Push("web", "1.1.0")

	e.Start(helmOn)
	e.WantTag("good", "1.1.0")
	for _, r := range releases {
		if event := e.WantWarning(r.want); event.InvolvedObject.Name != r.name {
			t.Errorf("%q is said of %s, want %s", event.Message, event.InvolvedObject.Name, r.name)
		}
		helmRevisions(e, r.name, "1=deployed")
	}
	e.WantWarning("2.0.0 in Deployment hotfix without Helm")
	e.WantWarning("aprovals")
	e.WantWarning("did you mean image.repository")
	e.WantLog("sh.helm.release.v1.garbage.v1 cannot be read")
	var approvals []struct{ Identifier string }
	if e.AdminGet("/v1/approvals", &approvals); len(approvals) > 0 {
		t.Errorf("votes were asked for: %v", approvals)
	}
	if said := fmt.Sprint(e.Events(), e.Skeg.Log()); strings.Contains(said, "hunter2") || strings.Contains(said, "aHVudGVyMg") {
		t.Errorf("the Secret is in:\n%s", said)
	}
}

func TestHelmReleaseStaysInItsNamespace(t *testing.T) {
	t.Parallel()
	e := cluster.NewEnv(t)
	other := e.In(e.NewNamespace())
	other.Create(&corev1.Secret{Name: "db", StringData: map[string]string{"password": "hunter2"}})
	configMap := func(name, namespace, value string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: %s}, data: {value: "%s"}}`, name, namespace, value)
	}
	copied := `{{ if ne .Values.image.tag "1.0.0" }}{{ dig "data" "password" "" (lookup "v1" "Secret" "` + other.NS + `" "db") }}{{ end }}`
	for name, text := range map[string]string{
		"patcher":   configMap("patched", other.NS, "{{ .Values.image.tag }}"),
		"bystander": configMap("left-alone", other.NS, "same"),
		"reader":    configMap("copy", e.NS, copied),
		"hooker":    `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: grant, annotations: {helm.sh/hook: pre-upgrade}}}`,
	} {
		e.Install(name, helmChart(e, "web", helmPolled, "templates/more.yaml", text))
	}
	e.Registry.Push("web", "1.1.0")
	e.Start(helmOn)
	e.WantWarning("ConfigMap patched, which is in the namespace " + other.NS)
	e.WantWarning("Role grant")
	e.WantTag("bystander", "1.1.0")
	helmRevisions(e, "reader", "1=superseded 2=deployed")
	helmRevisions(e, "patcher", "1=deployed")
	helmRevisions(e, "hooker", "1=deployed")
	for _, request := range e.APIRequests() {
		if request.Object.Namespace == other.NS {
			t.Errorf("Skeg sent %s %s", request.Verb, request.URI)
		}
	}

	e.Stop()
	e.Start(helmOn, "TRUSTED_NAMESPACES=ops, "+e.NS)
	e.WantTag("patcher", "1.1.0")
	e.WantTag("hooker", "1.1.0")
	patched, err := e.Cluster.Client.CoreV1().ConfigMaps(other.NS).Get(t.Context(), "patched", metav1.GetOptions{})
	e.Check(err)
	e.Check(helmEqual("the other namespace's ConfigMap", patched.Data["value"], "1.1.0"))
}

// helmHooked installs web with a hook Job, which hangs on 1.1.0.
func helmHooked(e *sandbox.Env, event string) (*sandbox.Kubelet, string) {
	kubelet := e.Kubelet()
	kubelet.SetFate("1.1.0", sandbox.NeverReady)
	dir := e.Install("web", helmChart(e, "web", helmPolled, "templates/job.yaml", helmHook("migrate", event, helmImage)))
	e.Registry.Push("web", "1.1.0")
	return kubelet, dir
}

func TestHelmRecoversItsOwnCrashOnly(t *testing.T) {
	t.Parallel()
	e := cluster.NewEnv(t)
	kubelet, _ := helmHooked(e, "pre-upgrade")
	e.Start(helmOn)
	helmJobRuns(e, "migrate", "1.1.0")
	e.Kill()
	helmRevisions(e, "web", "1=deployed 2=pending-upgrade")

	if plan, _ := e.Command("plan"); !strings.Contains(plan, "pending-upgrade") {
		t.Errorf("the plan is:\n%s", plan)
	}
	helmRevisions(e, "web", "1=deployed 2=pending-upgrade")
	kubelet.SetFate("1.1.0", sandbox.Ready)
	e.Start(helmOn)
	e.WantTag("web", "1.1.0")
	helmRevisions(e, "web", "1=superseded 2=failed 3=deployed")
}

func TestHelmWaitsForAPerson(t *testing.T) {
	t.Parallel()
	e := cluster.NewEnv(t)
	kubelet, dir := helmHooked(e, "pre-upgrade")
	kubelet.SetFate("1.1.0", sandbox.Ready)
	kubelet.SetFate("1.1.5", sandbox.NeverReady)
	e.Start(helmOn)
	helmRevisions(e, "web", "1=superseded 2=deployed")

	// The person's revision inherits the labels of Skeg's.
	done := helmPersonUpgrades(e, dir, "--set", "image.tag=1.1.5,mine=kept")
	helmJobRuns(e, "migrate", "1.1.5")
	e.Registry.Push("web", "1.2.0")
	e.KeepsTag("web", "1.1.0")
	helmRevisions(e, "web", "1=superseded 2=deployed 3=pending-upgrade")

	kubelet.SetFate("1.1.5", sandbox.CrashLoop)
	if err := <-done; err == nil {
		t.Fatal("the person's upgrade passed its hook")
	}
	e.WantWarning("revision 3 failed")
	e.Helm("upgrade", "web", dir, helmQuick, "--no-hooks", "--set", "image.tag=1.1.0,mine=fixed")
	e.WantTag("web", "1.2.0")
	helmValues(e, `{"image":{"tag":"1.2.0"},"mine":"fixed"}`)
}

func TestHelmRollbackDuringAHookStands(t *testing.T) {
	t.Parallel()
	e := cluster.NewEnv(t)
	kubelet, dir := helmHooked(e, "pre-upgrade")
	e.Helm("upgrade", "web", dir, helmQuick, "--no-hooks", "--set", "mistake=made")
	e.Start(helmOn)
	helmJobRuns(e, "migrate", "1.1.0")
	e.Helm("rollback", "web", "1") // it does not wait for a pending revision
	kubelet.SetFate("1.1.0", sandbox.Ready)
	helmRevisions(e, "web", "1=superseded 2=superseded 3=failed 4=superseded 5=deployed")
	helmValues(e, `{"image":{"tag":"1.1.0"}}`)
}

func TestHelmFailedHookLeavesTheReleaseUpgradable(t *testing.T) {
	t.Parallel()
	for event, running := range map[string]string{"pre-upgrade": "1.0.0", "post-upgrade": "1.1.0"} {
		t.Run(event, func(t *testing.T) {
			t.Parallel()
			e := cluster.NewEnv(t)
			kubelet, _ := helmHooked(e, event)
			kubelet.SetFate("1.1.0", sandbox.CrashLoop)
			e.Start(helmOn)
			e.WantWarning("hook Job migrate")
			e.KeepsTag("web", running)
			helmRevisions(e, "web", "1=deployed 2=failed")

			e.Stop()
			e.Registry.Push("web", "1.2.0")
			e.Start(helmOn)
			e.WantTag("web", "1.2.0")
			helmRevisions(e, "web", "1=superseded 2=failed 3=deployed")
			if history := e.Helm("history", "web"); !strings.Contains(history, running+" -> 1.2.0") {
				t.Errorf("the history is:\n%s", history)
			}
		})
	}
}

func TestHelmSlowHooksHoldNoOtherRelease(t *testing.T) {
	t.Parallel()
	e := cluster.NewEnv(t)
	e.Kubelet().SetFate("1.1.0", sandbox.NeverReady)
	const slow = 9 // one more than are worked on at a time
	for i := range slow {
		e.Install(fmt.Sprint("slow", i), helmChart(e, "slow", "policy: minor", "templates/job.yaml", helmHook("{{ .Release.Name }}", "pre-upgrade", helmImage)))
	}
	e.Registry.Push("slow", "1.1.0")
	e.Start(helmOn)
	e.Announce("slow", "1.1.0")
	for i := range slow {
		helmJobRuns(e, fmt.Sprint("slow", i), "1.1.0")
	}
}

func TestHelmHookTimesOut(t *testing.T) {
	t.Parallel()
	e := cluster.NewEnv(t)
	helmHooked(e, "pre-upgrade")
	e.Start(helmOn, "HELM_HOOK_TIMEOUT=1s")
	e.WantWarning("did not finish within 1s")
	helmRevisions(e, "web", "1=deployed 2=failed")
}

func TestHelmFailedRolloutIsRolledBack(t *testing.T) {
	t.Parallel()
	e := cluster.NewEnv(t)
	e.RunPods().SetFate("1.1.0", sandbox.CrashLoop)
	e.Install("web", helmChart(e, "web", helmPolled+", rollback: true, rolloutTimeout: 3s", "templates/job.yaml", helmHook("undo", "pre-rollback", helmImage)))
	e.WantAvailable("web")
	e.Registry.Push("web", "1.1.0")
	e.Start(helmOn)
	helmRevisions(e, "web", "1=superseded 2=superseded 3=deployed")
	helmJobRuns(e, "undo", "1.0.0")
	e.KeepsTag("web", "1.0.0")
	helmValues(e, `{"image":{"tag":"1.0.0"}}`)
}

func TestHelmRollbackToADigestRestoresItsTag(t *testing.T) {
	t.Parallel()
	e := cluster.NewEnv(t)
	files := helmChart(e, "web", helmPolled+", rollback: true, rolloutTimeout: 3s",
		"templates/app.yaml", sandbox.DeploymentYAML("web", "{{ .Values.image.repository }}@{{ .Values.image.digest }}"))
	good := e.Registry.Digest("web", "1.0.0")
	e.RunPods().SetFate(e.Registry.Push("web", "1.1.0"), sandbox.CrashLoop)
	e.Install("web", files, "--set", "image.digest="+good, "--set-json", helmDigestPath)
	e.WantAvailable("web")
	e.Start(helmOn)
	helmRevisions(e, "web", "1=superseded 2=superseded 3=deployed")
	e.WantImage("web", e.Registry.Name("web")+"@"+good)
	if values := e.Helm("get", "values", "web"); !strings.Contains(values, "tag: 1.0.0") {
		t.Errorf("the values are:\n%s", values)
	}
}

func TestHelmReplayKeepsAHooksRotatedPassword(t *testing.T) {
	t.Parallel()
	e := cluster.NewEnv(t)
	e.Install("web", helmChart(e, "web", helmPolled, "templates/db.yaml", `{{ if not (lookup "v1" "Secret" .Release.Namespace "db") }}
{apiVersion: v1, kind: Secret, metadata: {name: db, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}, stringData: {password: first}}
{{ end }}`))
	secrets := e.Cluster.Client.CoreV1().Secrets(e.NS)
	_, err := secrets.Update(t.Context(), &corev1.Secret{Name: "db", StringData: map[string]string{"password": "rotated"}}, metav1.UpdateOptions{})
	e.Check(err)
	e.Registry.Push("web", "1.1.0")
	e.Start(helmOn)
	e.WantTag("web", "1.1.0")
	db, err := secrets.Get(t.Context(), "db", metav1.GetOptions{})
	e.Check(err)
	e.Check(helmEqual("the password", string(db.Data["password"]), "rotated"))
}

func TestHelmNamesAMissingRight(t *testing.T) {
	t.Parallel()
	e := cluster.NewEnv(t)
	e.Install("web", helmChart(e, "web", helmPolled, "templates/job.yaml", helmHook("migrate", "pre-upgrade", helmImage)))
	e.Registry.Push("web", "1.1.0")
	user, err := e.Cluster.ServiceAccount(t.Context(), e.NS, "skeg")
	e.Check(err)
	e.Skeg.User = user
	e.Create(&rbacv1.Role{Name: "skeg", Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"get", "list", "watch"}},
		{APIGroups: []string{"", "apps"}, Resources: []string{"secrets", "events", "deployments"}, Verbs: []string{"create", "update", "patch"}},
	}})
	e.Create(&rbacv1.RoleBinding{
		Name:     "skeg",
		RoleRef:  rbacv1.RoleRef{Kind: "Role", Name: "skeg"},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Name: "skeg"}},
	})
	e.Start(helmOn)
	e.WantWarning(`cannot create resource "jobs"`)
	helmRevisions(e, "web", "1=deployed")
}
