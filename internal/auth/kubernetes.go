package auth

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/singleflight"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skeg-sh/skeg/internal/kube"
)

const (
	// RBACGroup and RBACResource name what roles grant rights on. No such resource is served.
	RBACGroup    = "skeg.sh"
	RBACResource = "targets"

	// reviewLifetime is how long a revoked token or role may still work.
	reviewLifetime = 10 * time.Second
	cachedTokens   = 1024
	cachedAnswers  = 32768
)

// verb is the RBAC verb that grants a right.
func (r Right) verb() string {
	switch r {
	case View:
		return "get"
	case Edit:
		return "update"
	}
	return string(r)
}

// reviewer asks the API server about tokens and rights.
type reviewer struct {
	client    kube.Clientset
	audiences []string
	users     *memo[*authenticationv1.UserInfo]
	answers   *memo[bool]
}

func newReviewer(client kube.Clientset, audiences []string) *reviewer {
	return &reviewer{client, audiences, newMemo[*authenticationv1.UserInfo](cachedTokens), newMemo[bool](cachedAnswers)}
}

func (a *Authenticator) kubernetesBearer(r *http.Request, token string) (*Identity, error) {
	if a.reviewer == nil || token == "" || len(token) > maxTokenBytes {
		return nil, unauthorized("the token is not valid")
	}
	user, err := a.reviewer.users.get(token, a.now(), func(renewal bool) (*authenticationv1.UserInfo, error) {
		// A token that was good a moment ago is not held up by a stranger's bad ones.
		if renewal {
			return a.reviewToken(r.Context(), token)
		}
		accepted, err := a.throttle.review(clientOf(r), a.now())
		if err != nil {
			return nil, err
		}
		user, err := a.reviewToken(r.Context(), token)
		if err == nil {
			accepted()
		}
		return user, err
	})
	if err != nil {
		return nil, err
	}
	subject, err := json.Marshal(user)
	if err != nil {
		return nil, err
	}
	return &Identity{
		Name: user.Username, Email: asEmail(user.Username), Groups: user.Groups, Method: Kubernetes,
		Rights: &rbac{a, user, sha256.Sum256(subject)},
	}, nil
}

func (a *Authenticator) reviewToken(ctx context.Context, token string) (*authenticationv1.UserInfo, error) {
	ctx, cancel := shared(ctx)
	defer cancel()
	wanted := a.reviewer.audiences
	review, err := a.reviewer.client.Authentication.TokenReviews().Create(ctx,
		&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: wanted}}, metav1.CreateOptions{})
	if err != nil {
		return nil, a.unavailable("Kubernetes could not be asked about the token (Skeg needs create on tokenreviews)", err)
	}
	// An authenticator that knows no audiences accepts the token and confirms none.
	confirmed := slices.ContainsFunc(review.Status.Audiences, func(audience string) bool { return slices.Contains(wanted, audience) })
	if !review.Status.Authenticated || len(wanted) > 0 && !confirmed {
		return nil, unauthorized("Kubernetes does not accept the token: it may have expired, or be for another cluster or audience")
	}
	return &review.Status.User, nil
}

// rbac is the rights of one Kubernetes user.
type rbac struct {
	auth    *Authenticator
	user    *authenticationv1.UserInfo
	subject [32]byte
}

func (b *rbac) Allow(ctx context.Context, right Right, namespace string) (bool, error) {
	key := string(b.subject[:]) + string(right) + "/" + namespace
	return b.auth.reviewer.answers.get(key, b.auth.now(), func(bool) (bool, error) {
		spec := authorizationv1.SubjectAccessReviewSpec{
			User: b.user.Username, UID: b.user.UID, Groups: b.user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
			ResourceAttributes: &authorizationv1.ResourceAttributes{Group: RBACGroup, Resource: RBACResource, Verb: right.verb(), Namespace: namespace},
		}
		for key, values := range b.user.Extra {
			spec.Extra[key] = authorizationv1.ExtraValue(values)
		}
		ctx, cancel := shared(ctx)
		defer cancel()
		review, err := b.auth.reviewer.client.Authorization.SubjectAccessReviews().Create(ctx,
			&authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
		if err != nil {
			return false, b.auth.unavailable("Kubernetes could not be asked about your rights (Skeg needs create on subjectaccessreviews)", err)
		}
		return review.Status.Allowed, nil
	})
}

// memo keeps answers briefly, under a hash of the question, and asks equal questions once. It keeps no errors.
type memo[T any] struct {
	flights singleflight.Group
	mu      sync.Mutex
	kept    *simplelru.LRU[[32]byte, answer[T]]
}

type answer[T any] struct {
	value   T
	expires time.Time
}

func newMemo[T any](size int) *memo[T] { return &memo[T]{kept: newLRU[[32]byte, answer[T]](size)} }

// get tells ask whether it renews an answer that has expired.
func (m *memo[T]) get(question string, now time.Time, ask func(renewal bool) (T, error)) (T, error) {
	key := sha256.Sum256([]byte(question))
	m.mu.Lock()
	kept, ok := m.kept.Get(key)
	m.mu.Unlock()
	if ok && now.Before(kept.expires) {
		return kept.value, nil
	}
	value, err, _ := m.flights.Do(string(key[:]), func() (any, error) {
		value, err := ask(ok)
		m.mu.Lock()
		defer m.mu.Unlock()
		if err == nil {
			m.kept.Add(key, answer[T]{value, now.Add(reviewLifetime)})
		} else {
			m.kept.Remove(key)
		}
		return value, err
	})
	return value.(T), err
}
