// Package target holds the nouns that every other package shares. It does no I/O.
package target

import (
	"fmt"
	"slices"
	"strings"
)

// Kind is the first part of an ID.
type Kind string

// The kinds of target.
const (
	Deployment  Kind = "deployment"
	StatefulSet Kind = "statefulset"
	DaemonSet   Kind = "daemonset"
	CronJob     Kind = "cronjob"
	ArgoRollout Kind = "rollout"
	Release     Kind = "release"
)

// Kinds lists every kind.
func Kinds() []Kind { return []Kind{Deployment, StatefulSet, DaemonSet, CronJob, ArgoRollout, Release} }

// ID names a target as kind/namespace/name, such as deployment/shop/cart.
type ID string

// NewID joins the parts of an ID.
func NewID(kind Kind, namespace, name string) ID {
	return ID(string(kind) + "/" + namespace + "/" + name)
}

// ParseID reads an ID as people type it.
func ParseID(text string) (ID, error) {
	id := ID(strings.ToLower(strings.TrimSpace(text)))
	if !slices.Contains(Kinds(), id.Kind()) || id.Namespace() == "" || id.Name() == "" || strings.Contains(id.Name(), "/") {
		return "", fmt.Errorf("%q is not a target: write kind/namespace/name, such as deployment/shop/cart or release/shop/cart", text)
	}
	return id, nil
}

// Kind is the ID's first part.
func (id ID) Kind() Kind { kind, _, _ := id.parts(); return Kind(kind) }

// Namespace is the ID's second part.
func (id ID) Namespace() string { _, namespace, _ := id.parts(); return namespace }

// Name is the ID's last part.
func (id ID) Name() string { _, _, name := id.parts(); return name }

func (id ID) parts() (kind, namespace, name string) {
	kind, rest, _ := strings.Cut(string(id), "/")
	namespace, name, _ = strings.Cut(rest, "/")
	return kind, namespace, name
}
