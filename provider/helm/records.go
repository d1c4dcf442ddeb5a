package helm

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"

	"github.com/skeg-sh/skeg/internal/kube"
	"github.com/skeg-sh/skeg/internal/target"
)

const dataKey = "release"

// records is where Helm keeps revisions: in Secrets or in ConfigMaps.
type records struct {
	cluster    *kube.Cluster
	configMaps bool
	encoder
}

func newRecords(cluster *kube.Cluster, driver string) (*records, error) {
	switch strings.ToLower(strings.TrimSpace(driver)) {
	case "", "secret", "secrets":
		return &records{cluster: cluster}, nil
	case "configmap", "configmaps":
		return &records{cluster: cluster, configMaps: true}, nil
	}
	return nil, fmt.Errorf("HELM_DRIVER is %q, but Skeg can only watch releases that are stored in the cluster: write secret or configmap", driver)
}

func recordName(id target.ID, number int) string {
	return fmt.Sprintf("sh.helm.release.v1.%s.v%d", id.Name(), number)
}

func (s *records) metadata(namespace string) metadata.ResourceInterface {
	resource := "secrets"
	if s.configMaps {
		resource = "configmaps"
	}
	return s.cluster.Metadata.Resource(corev1.SchemeGroupVersion.WithResource(resource)).Namespace(namespace)
}

// get reads a revision. One that cannot be decoded is a *provider.BlockedError.
func (s *records) get(ctx context.Context, id target.ID, number int) (*record, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	core, name := s.cluster.Client.Core, recordName(id, number)
	if s.configMaps {
		stored, err := core.ConfigMaps(id.Namespace()).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return decodeRecord(id, number, stored.ObjectMeta, []byte(stored.Data[dataKey]))
	}
	stored, err := core.Secrets(id.Namespace()).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return decodeRecord(id, number, stored.ObjectMeta, stored.Data[dataKey])
}

// put creates a record, or updates one that has not changed since it was read or put.
func (s *records) put(ctx context.Context, r *record) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	data, err := s.encode(r)
	if err != nil {
		return err
	}
	core, meta := s.cluster.Client.Core, r.meta
	meta.ManagedFields = nil // the server keeps its own
	if s.configMaps {
		return save(ctx, core.ConfigMaps(meta.Namespace), r, &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{dataKey: string(data)}})
	}
	return save(ctx, core.Secrets(meta.Namespace), r, &corev1.Secret{ObjectMeta: meta, Type: "helm.sh/release.v1", Data: map[string][]byte{dataKey: data}})
}

type saver[T any] interface {
	Create(ctx context.Context, object T, opts metav1.CreateOptions) (T, error)
	Update(ctx context.Context, object T, opts metav1.UpdateOptions) (T, error)
}

func save[T metav1.Object](ctx context.Context, client saver[T], r *record, object T) (err error) {
	if r.meta.ResourceVersion == "" {
		object, err = client.Create(ctx, object, metav1.CreateOptions{})
	} else {
		object, err = client.Update(ctx, object, metav1.UpdateOptions{})
	}
	if err == nil {
		r.meta.ResourceVersion, r.meta.UID = object.GetResourceVersion(), object.GetUID()
	}
	return err
}
