package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const maxIndexDepth = 4

// manifest is the little that is kept of a manifest or an index.
type manifest struct {
	image  Image
	config string // the digest of an image's configuration
	main   string // the child that speaks for an index
	origin origin
}

// imageConfig is the little that is kept of an image's configuration.
type imageConfig struct {
	platform Platform
	built    time.Time
	origin   origin
}

type origin struct{ url, revision string }

func originOf(labels map[string]string) origin {
	return origin{labels["org.opencontainers.image.source"], labels["org.opencontainers.image.revision"]}
}

// Digest implements Reader.
func (c *Client) Digest(ctx context.Context, q Query, tag string) (string, error) {
	return read(ctx, c, q, func(s *session) (string, error) { return s.resolve(ctx, q.Since, tag, false) })
}

// Image implements Reader.
func (c *Client) Image(ctx context.Context, q Query, tagOrDigest string) (*Image, error) {
	return read(ctx, c, q, func(s *session) (_ *Image, err error) {
		digest := tagOrDigest
		if !ValidDigest(digest) {
			if digest, err = s.resolve(ctx, q.Since, tagOrDigest, true); err != nil {
				return nil, err
			}
		}
		m, err := s.manifest(ctx, q.Since, digest)
		if err != nil {
			return nil, err
		}
		config, err := s.config(ctx, q.Since, m.config)
		if err != nil {
			return nil, err
		}
		image := m.image
		if config.platform.known() {
			image.Platforms = []Platform{config.platform}
		}
		return &image, nil
	})
}

// Built implements Reader.
func (c *Client) Built(ctx context.Context, q Query, digest string) (time.Time, error) {
	config, err := c.inspect(ctx, q, digest)
	return config.built, err
}

// Source is the repository and revision that an image says it was built from. Either may be empty.
func (c *Client) Source(ctx context.Context, q Query, digest string) (url, revision string, err error) {
	config, err := c.inspect(ctx, q, digest)
	return config.origin.url, config.origin.revision, err
}

// inspect follows an index down to one image's configuration.
func (c *Client) inspect(ctx context.Context, q Query, digest string) (imageConfig, error) {
	return read(ctx, c, q, func(s *session) (imageConfig, error) {
		// Annotations beat labels, which an image inherits from its base.
		var annotated origin
		for depth, next := 0, digest; depth < maxIndexDepth; depth++ {
			m, err := s.manifest(ctx, q.Since, next)
			if err != nil {
				return imageConfig{}, err
			}
			annotated = cmp.Or(annotated, m.origin)
			if next = m.main; next != "" {
				continue
			}
			config, err := s.config(ctx, q.Since, m.config)
			if err != nil {
				return imageConfig{}, err
			}
			return imageConfig{config.platform, config.built, cmp.Or(annotated, config.origin)}, nil
		}
		return imageConfig{}, fmt.Errorf("%s@%s: indexes nest more than %d deep", s.repository, digest, maxIndexDepth-1)
	})
}

// resolve finds a tag's digest by HEAD, which spends no pull. A tag seen for
// the first time is fetched outright if its manifest is wanted anyway.
func (s *session) resolve(ctx context.Context, since time.Time, tag string, wantManifest bool) (string, error) {
	if !ValidTag(tag) {
		return "", fmt.Errorf("%s: %q is not a valid tag: %w", s.repository, tag, ErrNotFound)
	}
	return s.client.digests.at(contentKey{s.id, tag}, nil).get(ctx, since, func(ctx context.Context, last string) (string, error) {
		if last != "" || !wantManifest {
			_, header, _, err := s.fetch(ctx, manifestRequest(http.MethodHead, tag)) // no body, so no room to give back
			if digest := header.Get("Docker-Content-Digest"); ValidDigest(digest) {
				s.scanned()
				return digest, nil
			} else if err != nil && !unsupported(err) {
				return "", err
			}
		}
		m, err := s.fetchManifest(ctx, tag)
		if err != nil {
			return "", err
		}
		s.client.manifests.at(contentKey{s.id, m.image.Digest}, nil).set(m)
		return m.image.Digest, nil
	})
}

// unsupported reports whether a registry lacks the method or the route.
func unsupported(err error) bool {
	var status *statusError
	return errors.As(err, &status) && slices.Contains([]int{
		http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusNotAcceptable, http.StatusNotImplemented,
	}, status.code)
}

func (s *session) manifest(ctx context.Context, since time.Time, digest string) (*manifest, error) {
	if !ValidDigest(digest) {
		return nil, fmt.Errorf("%s: %q is not a digest", s.repository, digest)
	}
	return s.client.manifests.at(contentKey{s.id, digest}, nil).keep(ctx, time.Time{}, since, func(ctx context.Context, _ *manifest) (*manifest, error) {
		return s.fetchManifest(ctx, digest)
	})
}

func (s *session) fetchManifest(ctx context.Context, ref string) (*manifest, error) {
	doc, digest, err := s.document(ctx, ref)
	if err != nil {
		return nil, err
	}
	m := &manifest{image: Image{Digest: digest}, origin: originOf(doc.Annotations)}
	if doc.Config.MediaType.IsConfig() {
		m.config = doc.Config.Digest.String()
	} else if doc.Config.MediaType != "" {
		m.image.Artifact = cmp.Or(doc.ArtifactType, string(doc.Config.MediaType))
	}
	runsAnywhere := false
	for _, child := range doc.Manifests {
		if isAttestation(child) {
			continue
		}
		var platform Platform
		if child.Platform != nil {
			platform = Platform{child.Platform.OS, child.Platform.Architecture}
		}
		m.image.Children = append(m.image.Children, child.Digest.String())
		if m.main == "" || platform == (Platform{"linux", "amd64"}) {
			m.main = child.Digest.String()
		}
		runsAnywhere = runsAnywhere || !platform.known()
		if !slices.Contains(m.image.Platforms, platform) {
			m.image.Platforms = append(m.image.Platforms, platform)
		}
	}
	if runsAnywhere {
		m.image.Platforms = nil
	}
	return m, nil
}

func isAttestation(child v1.Descriptor) bool {
	return child.Annotations["vnd.docker.reference.type"] == "attestation-manifest" ||
		child.Platform != nil && child.Platform.OS == "unknown"
}

func (p Platform) known() bool { return p.OS != "" && p.Architecture != "" && p.OS != "unknown" }

// config reads an image's configuration. Without a digest it is empty.
func (s *session) config(ctx context.Context, since time.Time, digest string) (*imageConfig, error) {
	if digest == "" {
		return &imageConfig{}, nil
	}
	return s.client.configs.at(contentKey{s.id, digest}, nil).keep(ctx, time.Time{}, since, func(ctx context.Context, _ *imageConfig) (*imageConfig, error) {
		body, err := s.blob(ctx, digest)
		if errors.Is(err, ErrNotFound) { // the image exists, so this must not pass for "no such tag"
			return nil, fmt.Errorf("%s: the image's configuration %s is missing", s.repository, digest)
		} else if err != nil {
			return nil, err
		}
		// v1.ConfigFile would refuse the whole image over one odd date.
		var file struct {
			OS, Architecture, Created string
			Config                    struct{ Labels map[string]string }
		}
		if err := json.Unmarshal(body, &file); err != nil {
			return nil, fmt.Errorf("%s: the image's configuration %s is unreadable: %w", s.repository, digest, err)
		}
		config := &imageConfig{platform: Platform{file.OS, file.Architecture}, origin: originOf(file.Config.Labels)}
		// Reproducible builds claim 1970 or 1980.
		if built, err := time.Parse(time.RFC3339, file.Created); err == nil && built.Year() >= 2000 {
			config.built = built
		}
		return config, nil
	})
}
