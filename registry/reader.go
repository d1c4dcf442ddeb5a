// Package registry reads OCI registries. Equal reads are shared, a reader sees
// only what its own credentials can, and a partial answer is always an error.
package registry

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Reader is what deciding needs from registries.
type Reader interface {
	// Tags lists a whole repository. An unchanged list comes back as the same pointer.
	Tags(ctx context.Context, q Query) (*TagList, error)
	// Digest resolves a tag without spending a pull.
	Digest(ctx context.Context, q Query, tag string) (string, error)
	// Image reads the image behind a tag or a digest.
	Image(ctx context.Context, q Query, tagOrDigest string) (*Image, error)
	// Built is the build time that an image claims: zero if it claims none, or one before 2000.
	Built(ctx context.Context, q Query, digest string) (time.Time, error)
}

// Query says where to read, as whom, and how fresh the answer must be.
type Query struct {
	Repository Repository
	Access     Access
	// Since admits the answer of any equal read that began at or after it.
	Since time.Time
}

// Access names the credentials that a kubelet would pull with.
type Access struct {
	Namespace      string
	ServiceAccount string
	Secrets        []string // the pod's imagePullSecrets
	Extra          string   // keel.sh/imagePullSecret
}

// TagList is a repository's complete list of tags. It is shared, so never changed.
type TagList struct {
	Tags []string // sorted bytewise, without repeats
}

// Image is what a manifest or an index says. It is shared, so never changed.
type Image struct {
	Digest    string
	Children  []string   // the per-platform manifests of an index
	Platforms []Platform // empty if the image does not say
	Artifact  string     // the type of something that is no container image, such as a Helm chart
}

// Platform is what a node runs, or an image runs on.
type Platform struct{ OS, Architecture string }

func (p Platform) String() string { return p.OS + "/" + p.Architecture }

var (
	// ErrNotFound means that the registry answered that there is no such repository, tag or digest.
	ErrNotFound = errors.New("not found")
	// ErrDenied means that the registry refused every credential, also after they were read again.
	ErrDenied = errors.New("access denied")
)

// RateLimitError means that a host asked Skeg to wait. No request goes there until then.
type RateLimitError struct {
	Host  string
	Until time.Time
}

func (e *RateLimitError) Error() string {
	return fmt.Sprintf("%s is limiting requests until %s", e.Host, e.Until.UTC().Format(time.RFC3339))
}
