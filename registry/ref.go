package registry

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

// DockerHub is the host under which every spelling of Docker Hub is filed.
const DockerHub = "index.docker.io"

// Repository is a normalised host and path, such as index.docker.io/library/nginx.
// Two images come from the same place exactly when their Repositories are equal.
type Repository string

// Host is the registry's host, with its port if it has one.
func (r Repository) Host() string { host, _, _ := strings.Cut(string(r), "/"); return host }

// Path is the repository's name within its registry.
func (r Repository) Path() string { _, path, _ := strings.Cut(string(r), "/"); return path }

// Ref is an image reference that keeps the user's spelling, and both the tag
// and the digest of repo:tag@digest.
type Ref struct {
	Name       string // the repository as the user spelt it
	Repository Repository
	Tag        string // empty if the user wrote none
	Digest     string // empty unless pinned
}

var (
	hostPattern   = regexp.MustCompile(`^([a-z0-9]([a-z0-9.-]*[a-z0-9])?|\[[0-9a-f:]+\])(:[0-9]+)?$`)
	pathPattern   = regexp.MustCompile(`^[a-z0-9]+((\.|__?|-+|/)[a-z0-9]+)*$`)
	tagPattern    = regexp.MustCompile(`^\w[\w.-]*$`)
	digestPattern = regexp.MustCompile(`^(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})$`)
)

// ValidTag reports whether a registry could hold the tag.
func ValidTag(tag string) bool { return len(tag) <= 128 && tagPattern.MatchString(tag) }

// ValidDigest reports whether the text is a bare digest.
func ValidDigest(digest string) bool { return digestPattern.MatchString(digest) }

// ParseRef reads repo, repo:tag, repo@digest or repo:tag@digest.
func ParseRef(image string) (Ref, error) {
	name, digest, pinned := strings.Cut(strings.TrimSpace(image), "@")
	if pinned && !ValidDigest(digest) {
		return Ref{}, fmt.Errorf("image %q: %q is not a digest such as sha256:<64 hex digits>", image, digest)
	}
	ref := Ref{Name: name, Digest: digest}
	if colon := strings.LastIndexByte(name, ':'); colon > strings.LastIndexByte(name, '/') {
		ref.Name, ref.Tag = name[:colon], name[colon+1:]
		if !ValidTag(ref.Tag) {
			return Ref{}, fmt.Errorf("image %q: %q is not a valid tag", image, ref.Tag)
		}
	}
	host, path, hasHost := strings.Cut(ref.Name, "/")
	if !hasHost || !strings.ContainsAny(host, ".:") && host != "localhost" {
		host, path = DockerHub, ref.Name
	}
	host = strings.ToLower(host)
	if !hostPattern.MatchString(host) || len(ref.Name) > 255 || !pathPattern.MatchString(path) {
		return Ref{}, fmt.Errorf("image %q: %q is not a repository name (lower-case letters, digits and . _ - /)", image, ref.Name)
	}
	if isDockerHub(host) {
		host = DockerHub
	}
	if host == DockerHub && !strings.Contains(path, "/") {
		path = "library/" + path
	}
	ref.Repository = Repository(host + "/" + path)
	return ref, nil
}

func isDockerHub(host string) bool {
	return host == DockerHub || host == "docker.io" || host == "registry-1.docker.io"
}

// String is the reference as it stands in a pod.
func (r Ref) String() string {
	s := r.Name
	if r.Tag != "" {
		s += ":" + r.Tag
	}
	if r.Digest != "" {
		s += "@" + r.Digest
	}
	return s
}

// Version is the tag that a node would pull. It is empty for repo@digest, which names none.
func (r Ref) Version() string {
	if r.Digest != "" {
		return r.Tag
	}
	return cmp.Or(r.Tag, "latest")
}

// Same reports whether two references name the same image, however they are spelt.
func (r Ref) Same(other Ref) bool {
	return r.Repository == other.Repository && r.Version() == other.Version() && r.Digest == other.Digest
}

// MarshalText stores a reference as the user would write it.
func (r Ref) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads what MarshalText wrote.
func (r *Ref) UnmarshalText(text []byte) (err error) {
	*r = Ref{}
	if len(text) > 0 {
		*r, err = ParseRef(string(text))
	}
	return err
}

// ShortDigest abbreviates a digest for people.
func ShortDigest(digest string) string { return digest[:min(len(digest), len("sha256:")+12)] }
