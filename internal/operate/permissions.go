package operate

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/skeg-sh/skeg/internal/kube"
)

// nowhere is a namespace with no bindings: what is allowed there is allowed cluster-wide.
const nowhere = "skeg-permission-check"

// Features says what is on, and so which permissions are needed.
type Features struct {
	Helm             bool   `env:"HELM3_PROVIDER"`
	HelmDriver       string `env:"HELM_DRIVER"`
	GitCredentials   string `env:"GIT_CREDENTIALS_FILE"`
	KubernetesLogins bool   `env:"AUTH_KUBERNETES"`
	Lease            LeaseConfig
}

// need lists verbs and resources with spaces between. The chart's rules grant the same.
type need struct{ verbs, resources, purpose string }

func (f Features) inWatchedNamespaces() []need {
	needs := []need{
		{"get list watch patch", "deployments.apps statefulsets.apps daemonsets.apps cronjobs.batch", "update workloads"},
		{"get list watch patch", "rollouts.argoproj.io", "update Argo Rollouts"},
		{"list", "pods", "say why a rollout failed"},
		{"delete", "pods", "roll back a StatefulSet"},
		{"get", "secrets serviceaccounts configmaps", "read pull credentials and signing keys"},
		{"create", "events", "report on workloads"},
	}
	if f.Helm {
		records := "secrets"
		if strings.HasPrefix(strings.ToLower(f.HelmDriver), "configmap") {
			records = "configmaps"
		}
		needs = append(needs,
			need{"list watch create update delete", records, "keep Helm's release records"},
			need{"patch", `configmaps secrets services serviceaccounts persistentvolumeclaims ingresses.networking.k8s.io
				networkpolicies.networking.k8s.io horizontalpodautoscalers.autoscaling poddisruptionbudgets.policy`, "upgrade Helm releases"},
			need{"create delete", "configmaps secrets serviceaccounts", "run Helm hooks"},
			need{"get watch create delete", "jobs.batch pods", "run Helm hooks"},
		)
	}
	if f.GitCredentials != "" {
		needs = append(needs,
			need{"get list patch", "applications.argoproj.io", "write back for Argo CD"},
			need{"get", "kustomizations.kustomize.toolkit.fluxcd.io helmreleases.helm.toolkit.fluxcd.io", "write back for Flux"},
			need{"get patch", "gitrepositories.source.toolkit.fluxcd.io", "write back for Flux"},
		)
	}
	return needs
}

func (f Features) byNamespace(scope kube.Scope) map[string][]need {
	needs := map[string][]need{metav1.NamespaceAll: {{"list watch", "nodes", "pass over images that the nodes cannot run"}}}
	add := func(namespace string, more ...need) { needs[namespace] = append(needs[namespace], more...) }
	for _, namespace := range scope.Watched() {
		add(namespace, f.inWatchedNamespaces()...)
	}
	if f.KubernetesLogins {
		add(metav1.NamespaceAll, need{"create", "tokenreviews.authentication.k8s.io subjectaccessreviews.authorization.k8s.io", "accept Kubernetes tokens"})
	}
	if f.Lease.Namespace != "" {
		add(f.Lease.Namespace, need{"get create update", "leases.coordination.k8s.io", "hold the Lease"})
	}
	return needs
}

// CheckPermissions logs each permission that is needed and lacking. Under RBAC
// alone it costs one request for each namespace.
func CheckPermissions(ctx context.Context, cluster *kube.Cluster, features Features, log *slog.Logger) {
	lacking := 0
	for namespace, needs := range features.byNamespace(cluster.Scope) {
		found, err := checkNamespace(ctx, cluster, namespace, needs, log)
		if err != nil {
			if ctx.Err() == nil {
				log.Warn("cannot check permissions", "error", err)
			}
			return
		}
		lacking += found
	}
	log.Info("checked permissions", "lacking", lacking)
}

func checkNamespace(ctx context.Context, cluster *kube.Cluster, namespace string, needs []need, log *slog.Logger) (lacking int, err error) {
	rights, err := readRights(ctx, cluster, namespace)
	if err != nil {
		return 0, err
	}
	where := "the namespace " + namespace
	if namespace == metav1.NamespaceAll {
		where = "the cluster"
	}
	for _, n := range needs {
		for resource := range strings.FieldsSeq(n.resources) {
			var verbs []string
			for verb := range strings.FieldsSeq(n.verbs) {
				allowed, err := rights.allow(ctx, verb, schema.ParseGroupResource(resource))
				if err != nil {
					return 0, err
				}
				if !allowed {
					verbs = append(verbs, verb)
				}
			}
			if len(verbs) > 0 {
				lacking++
				log.Warn(fmt.Sprintf("missing permission: %s %s in %s, needed to %s", strings.Join(verbs, ", "), resource, where, n.purpose))
			}
		}
	}
	return lacking, nil
}

// rights are what Skeg may do in one namespace, or in all.
type rights struct {
	cluster   *kube.Cluster
	namespace string
	rules     []rbacv1.PolicyRule
	// incomplete means that another authorizer, as in most clouds, may allow more than the rules.
	incomplete bool
}

func readRights(ctx context.Context, cluster *kube.Cluster, namespace string) (rights, error) {
	review := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: cmp.Or(namespace, nowhere)}}
	review, err := cluster.Client.Authorization.SelfSubjectRulesReviews().Create(ctx, review, metav1.CreateOptions{})
	if err != nil {
		return rights{}, err
	}
	r := rights{cluster: cluster, namespace: namespace, incomplete: review.Status.Incomplete}
	for _, rule := range review.Status.ResourceRules {
		r.rules = append(r.rules, rbacv1.PolicyRule{Verbs: rule.Verbs, APIGroups: rule.APIGroups, Resources: rule.Resources, ResourceNames: rule.ResourceNames})
	}
	return r, nil
}

func (r rights) allow(ctx context.Context, verb string, resource schema.GroupResource) (bool, error) {
	wanted := rbacv1.PolicyRule{Verbs: []string{verb}, APIGroups: []string{resource.Group}, Resources: []string{resource.Resource}}
	if covered, _ := validation.Covers(r.rules, []rbacv1.PolicyRule{wanted}); covered || !r.incomplete {
		return covered, nil
	}
	review, err := r.cluster.Client.Authorization.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: r.namespace, Verb: verb, Group: resource.Group, Resource: resource.Resource,
		}},
	}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}
