package kubernetes

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skeg-sh/skeg/provider"
)

// keysFor is how long a changed or withdrawn key may go unnoticed.
const keysFor = 10 * time.Second

// keys shares the reads of public keys.
type keys struct {
	mu    sync.Mutex
	reads map[string]keyRead
}

type keyRead struct {
	at  time.Time
	get func() ([]byte, error)
}

// PublicKeys implements gate.KeySource. The name is NAME, secret/NAME or configmap/NAME.
func (p *Provider) PublicKeys(ctx context.Context, namespace, name string) ([]byte, error) {
	k, id := &p.keys, namespace+"/"+name
	k.mu.Lock()
	read := k.reads[id]
	if time.Since(read.at) > keysFor {
		maps.DeleteFunc(k.reads, func(_ string, r keyRead) bool { return time.Since(r.at) > keysFor })
		if k.reads == nil {
			k.reads = map[string]keyRead{}
		}
		read = keyRead{time.Now(), sync.OnceValues(func() ([]byte, error) { return p.readKeys(ctx, namespace, name) })}
		k.reads[id] = read
	}
	k.mu.Unlock()
	return read.get()
}

func (p *Provider) readKeys(ctx context.Context, namespace, setting string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	kind, name, typed := strings.Cut(setting, "/")
	if !typed {
		kind, name = "", setting
	}
	core := p.cluster.Client.Core
	values := map[string][]byte{}
	var err error
	if kind != "configmap" {
		secret, secretErr := core.Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
		if err = secretErr; err == nil {
			values = secret.Data
		}
	}
	if kind == "configmap" || kind == "" && apierrors.IsNotFound(err) {
		configMap, mapErr := core.ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{})
		if err = mapErr; err == nil {
			maps.Copy(values, configMap.BinaryData)
			for key, value := range configMap.Data {
				values[key] = []byte(value)
			}
		}
	}
	switch {
	case apierrors.IsNotFound(err):
		return nil, provider.Blockedf("verifyKey %q names no Secret or ConfigMap in %s: make it with kubectl -n %s create configmap %s --from-file=cosign.pub",
			setting, namespace, namespace, name)
	case apierrors.IsForbidden(err):
		return nil, provider.Blockedf("verifyKey %q cannot be read: %v", setting, err)
	case err != nil:
		return nil, fmt.Errorf("reading verifyKey %q: %w", setting, err)
	}
	// cosign's own Secret holds the private key and its password too. They are not kept.
	var pem []byte
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if bytes.Contains(values[key], []byte("PUBLIC KEY-----")) {
			pem = append(append(pem, values[key]...), '\n')
		}
	}
	return pem, nil
}
