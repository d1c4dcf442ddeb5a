package registry

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/skeg-sh/skeg/internal/kube"
)

const (
	sourceLife    = 5 * time.Minute
	sourceTimeout = 10 * time.Second
	// After a refusal a source is read again, but no more often than a quarter of the time that it has been failing.
	minReread, maxReread = time.Second, 30 * time.Second
)

// Cloud logs in to some registries with Skeg's own identity.
type Cloud interface {
	Name() string
	Serves(host string) bool
	// Login is asked every few minutes, and after a refusal. Its error must hold no secret.
	Login(ctx context.Context, host string) (authn.AuthConfig, error)
}

// keychain finds the credentials that a query may use.
type keychain struct {
	global  *keyring
	cluster *kube.Core
	clouds  []Cloud
	log     *slog.Logger
	sources *cache[sourceKey, source]
}

type sourceKey struct{ kind, namespace, name string }

func (k sourceKey) String() string {
	if k.namespace == "" {
		return k.kind + " login"
	}
	return k.kind + " " + k.namespace + "/" + k.name
}

// source is a Secret, a ServiceAccount, or a cloud's login to one host.
type source struct {
	content shared[*keyring]

	mu                      sync.Mutex // guards the rest
	firstRefusal, refusedAt time.Time
}

// keyring is what a source held when it was read.
type keyring struct {
	origin  string
	cloud   bool
	entries []entry
	secrets []string // those that a ServiceAccount names
	problem string
	unread  bool // the problem may pass by itself
}

type credential struct {
	origin string
	login  authn.AuthConfig
	cloud  bool
}

// credentials are those to try, in order, and what else a person would want to know if none works.
type credentials struct {
	list       []credential
	notes      []string
	incomplete bool
}

func newKeychain(dockerConfig string, cluster *kube.Core, clouds []Cloud, log *slog.Logger) (*keychain, error) {
	k := &keychain{cluster: cluster, clouds: clouds, log: log, sources: newCache[sourceKey, source]()}
	if dockerConfig != "" {
		entries, err := parseDockerConfig([]byte(dockerConfig))
		if err != nil {
			return nil, fmt.Errorf("DOCKER_REGISTRY_CFG: %w", err)
		}
		k.global = &keyring{origin: "DOCKER_REGISTRY_CFG", entries: entries}
	}
	return k, nil
}

func (k *keychain) find(ctx context.Context, q Query, afterRefusal bool) (found credentials) {
	load := func(key sourceKey, read func(context.Context, sourceKey) (*keyring, error)) *keyring {
		return k.load(ctx, key, afterRefusal, read)
	}
	if k.global != nil {
		found.add(k.global, q.Repository)
	}
	podHasLogin := false
	if access := q.Access; k.cluster != nil && access.Namespace != "" {
		if access.Extra != "" {
			found.add(load(sourceKey{"Secret", access.Namespace, access.Extra}, k.readSecret), q.Repository)
		}
		names := access.Secrets
		if len(names) == 0 {
			account := load(sourceKey{"ServiceAccount", access.Namespace, cmp.Or(access.ServiceAccount, "default")}, k.readAccount)
			found.note(account)
			names = account.secrets
		}
		for _, name := range names {
			podHasLogin = found.add(load(sourceKey{"Secret", access.Namespace, name}, k.readSecret), q.Repository) || podHasLogin
		}
	}
	for _, cloud := range k.clouds {
		if host := q.Repository.Host(); cloud.Serves(host) {
			found.add(load(sourceKey{kind: cloud.Name(), name: host}, func(ctx context.Context, _ sourceKey) (*keyring, error) {
				login, err := cloud.Login(ctx, host)
				return &keyring{entries: []entry{{host: canonicalHost(host), login: login}}}, err
			}), q.Repository)
		}
	}
	// A kubelet that has a login never pulls without one, so an update found that way could not start.
	if !podHasLogin {
		found.list = append(found.list, credential{origin: "without a login"})
	}
	return found
}

func (c *credentials) add(ring *keyring, repository Repository) (matched bool) {
	for _, e := range ring.entries {
		if e.matches(repository) {
			c.list, matched = append(c.list, credential{ring.origin, e.login, ring.cloud}), true
		}
	}
	c.note(ring)
	if !matched && ring.problem == "" {
		c.notes = append(c.notes, ring.origin+" has no entry for this repository")
	}
	return matched
}

func (c *credentials) note(ring *keyring) {
	if ring.problem != "" {
		c.notes = append(c.notes, ring.origin+" "+ring.problem)
	}
	c.incomplete = c.incomplete || ring.unread
}

// load returns a source's content. A failure is content too, so that it costs no more requests than success.
func (k *keychain) load(ctx context.Context, key sourceKey, afterRefusal bool, read func(context.Context, sourceKey) (*keyring, error)) *keyring {
	s := k.sources.at(key, nil)
	age := sourceLife
	if afterRefusal {
		age = s.refused()
	}
	ring, err := s.content.get(ctx, time.Now().Add(-age), func(ctx context.Context, last *keyring) (*keyring, error) {
		ctx, cancel := context.WithTimeout(ctx, sourceTimeout)
		defer cancel()
		ring, err := read(ctx, key)
		switch {
		case err == nil:
		case apierrors.IsNotFound(err):
			ring = &keyring{problem: "does not exist"}
		case apierrors.IsForbidden(err):
			ring = &keyring{problem: "may not be read by Skeg"}
		default:
			ring = &keyring{problem: "failed: " + err.Error(), unread: true}
			if last != nil { // an outage revokes nothing
				ring.entries, ring.secrets = last.entries, last.secrets
			}
		}
		ring.origin, ring.cloud = key.String(), key.namespace == ""
		if ring.problem != "" && (last == nil || last.problem != ring.problem) {
			k.log.Debug("registry credentials are unusable", "source", ring.origin, "problem", ring.problem)
		}
		return ring, nil
	})
	if err != nil {
		return &keyring{origin: key.String(), problem: "failed: " + err.Error(), unread: true}
	}
	return ring
}

// refused notes a refusal, and returns how old the source's content may be now.
func (s *source) refused() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if now.Sub(s.refusedAt) > maxReread {
		s.firstRefusal = now
	}
	s.refusedAt = now
	return min(max(now.Sub(s.firstRefusal)/4, minReread), maxReread)
}

func (k *keychain) readAccount(ctx context.Context, key sourceKey) (*keyring, error) {
	account, err := k.cluster.ServiceAccounts(key.namespace).Get(ctx, key.name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	ring := &keyring{}
	for _, secret := range account.ImagePullSecrets {
		ring.secrets = append(ring.secrets, secret.Name)
	}
	return ring, nil
}

func (k *keychain) readSecret(ctx context.Context, key sourceKey) (*keyring, error) {
	if len(validation.IsDNS1123Subdomain(key.name)) > 0 {
		return &keyring{problem: "is not the name of a Secret in the workload's own namespace"}, nil
	}
	secret, err := k.cluster.Secrets(key.namespace).Get(ctx, key.name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	field, ok := map[corev1.SecretType]string{
		corev1.SecretTypeDockerConfigJson: corev1.DockerConfigJsonKey,
		corev1.SecretTypeDockercfg:        corev1.DockerConfigKey,
	}[secret.Type]
	if !ok {
		return &keyring{problem: fmt.Sprintf("has type %s, not %s", secret.Type, corev1.SecretTypeDockerConfigJson)}, nil
	}
	ring := &keyring{}
	if ring.entries, err = parseDockerConfig(secret.Data[field]); err != nil {
		ring.problem = "is malformed: " + err.Error()
	}
	return ring, nil
}
