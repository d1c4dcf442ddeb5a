// Package auth says who is calling and what they may do in each namespace.
// With no login configured it lets nobody in.
package auth

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Right is something that a caller may do in a namespace.
type Right string

// The rights. To vote is not to edit, and to edit is not to vote.
const (
	View Right = "view"
	Vote Right = "vote"
	Edit Right = "edit"
	// Administer covers backups, profiles and webhooks, which belong to no namespace.
	Administer Right = "administer"
)

// Everywhere stands for all namespaces at once.
const Everywhere = ""

// Method is how a caller logged in.
type Method string

// The methods.
const (
	Basic      Method = "basic" // the administrator's password, or a token or session made with it
	Proxy      Method = "external-proxy"
	OIDC       Method = "oidc"
	Kubernetes Method = "kubernetes"
)

// parallelReviews bounds the questions about one caller that are in flight.
const parallelReviews = 16

// Rights answers for one caller. An error means that the answer is unknown.
type Rights interface {
	Allow(ctx context.Context, right Right, namespace string) (bool, error)
}

// Grants lists the namespaces in which each right is held.
type Grants map[Right][]string

// AllRights holds every right everywhere.
func AllRights() Grants {
	return Grants{View: {Everywhere}, Vote: {Everywhere}, Edit: {Everywhere}, Administer: {Everywhere}}
}

// Allow implements Rights.
func (g Grants) Allow(_ context.Context, right Right, namespace string) (bool, error) {
	for _, held := range g[right] {
		if held == Everywhere || held == namespace {
			return true, nil
		}
	}
	return false, nil
}

// Identity is a caller who has logged in.
type Identity struct {
	Name string
	// Email is set only if someone whom Skeg trusts vouches for it, as it links voters.
	Email string
	// Aliases are names that stay the same when Name changes.
	Aliases []string
	Groups  []string
	Method  Method
	// CSRF must come with each change that a cookie session asks for.
	CSRF   string
	Rights Rights
}

// MayNameVoter reports whether the caller may vote under another name.
func (id *Identity) MayNameVoter() bool { return id.Method == Basic }

// Can reports whether the caller holds a right in a namespace, or Everywhere.
func (id *Identity) Can(ctx context.Context, right Right, namespace string) (bool, error) {
	if allowed, err := id.Rights.Allow(ctx, right, Everywhere); allowed || err != nil || namespace == Everywhere {
		return allowed, err
	}
	return id.Rights.Allow(ctx, right, namespace)
}

// Scope is a set of namespaces. The nil Scope has them all.
type Scope map[string]bool

// Has reports whether a namespace is in the scope.
func (s Scope) Has(namespace string) bool { return s == nil || s[namespace] }

// Among finds the namespaces in which the caller holds a right. It asks for the
// list only if the right is not held everywhere.
func (id *Identity) Among(ctx context.Context, right Right, namespaces func() ([]string, error)) (Scope, error) {
	if everywhere, err := id.Rights.Allow(ctx, right, Everywhere); everywhere && err == nil {
		return nil, nil
	} else if err != nil {
		return Scope{}, err
	}
	names, err := namespaces()
	if err != nil {
		return Scope{}, err
	}
	var mu sync.Mutex
	scope := Scope{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReviews)
	for _, namespace := range names {
		group.Go(func() error {
			allowed, err := id.Rights.Allow(ctx, right, namespace)
			if allowed {
				mu.Lock()
				defer mu.Unlock()
				scope[namespace] = true
			}
			return err
		})
	}
	return scope, group.Wait()
}
