package e2e

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	reviewv1 "k8s.io/api/admission/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skeg-sh/skeg/internal/sandbox"
)

// helmAdmit has the API server ask before it updates a Deployment or creates a Secret in the namespace. A status refuses it.
func helmAdmit(e *sandbox.Env, judge func(*reviewv1.AdmissionRequest) *metav1.Status) {
	var asked atomic.Bool
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review reviewv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) == nil {
			refusal := judge(review.Request)
			review.Response = &reviewv1.AdmissionResponse{UID: review.Request.UID, Allowed: refusal == nil, Result: refusal}
			asked.Store(json.NewEncoder(w).Encode(review) == nil)
		}
	}))
	e.T.Cleanup(server.Close)
	webhooks := cluster.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	_, err := webhooks.Create(e.T.Context(), &admissionv1.ValidatingWebhookConfiguration{Name: e.NS, Webhooks: []admissionv1.ValidatingWebhook{{
		Name: "judge.example.com", SideEffects: new(admissionv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
		ClientConfig:      admissionv1.WebhookClientConfig{URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})},
		TimeoutSeconds:    new(int32(30)), // the most allowed: a judge may hold a request
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: e.NS}},
		Rules: []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Update},
			APIGroups:  []string{"apps"}, APIVersions: []string{"v1"}, Resources: []string{"deployments"},
		}, {
			Operations: []admissionv1.OperationType{admissionv1.Create},
			APIGroups:  []string{""}, APIVersions: []string{"v1"}, Resources: []string{"secrets"},
		}},
	}}}, metav1.CreateOptions{})
	e.Check(err)
	e.T.Cleanup(func() { e.Check(webhooks.Delete(context.Background(), e.NS, metav1.DeleteOptions{})) })
	e.Eventually(func() error {
		if e.Patch("web", "{}"); !asked.Load() {
			return errors.New("the webhook is not in force")
		}
		return nil
	})
}

func TestHelmFailedPatchIsUndoneAndNotRepeatedAtOnce(t *testing.T) {
	t.Parallel()
	e := cluster.NewEnv(t)
	e.Install("web", helmChart(e, "web", helmPolled, "templates/worker.yaml", sandbox.DeploymentYAML("worker", helmImage)))
	e.Registry.Push("web", "1.1.0")
	var first atomic.Pointer[time.Time]
	helmAdmit(e, func(r *reviewv1.AdmissionRequest) *metav1.Status {
		switch {
		case r.Name != "worker" || *r.DryRun:
			return nil
		case first.CompareAndSwap(nil, new(time.Now())):
			return &metav1.Status{Code: http.StatusInternalServerError, Message: "out of order"}
		case time.Since(*first.Load()) < time.Second:
			return &metav1.Status{Code: http.StatusForbidden, Message: "asked again at once"}
		}
		return &metav1.Status{Code: http.StatusForbidden, Message: "frozen"}
	})
	e.Start(helmOn)
	e.WantWarning("denied the request: frozen")
	e.KeepsTag("web", "1.0.0")
	helmRevisions(e, "web", "1=deployed 2=failed 3=failed")
}
