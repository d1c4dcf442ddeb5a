package registry

import (
	"context"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const (
	maxManifestBytes = 4 << 20
	maxBlobBytes     = 8 << 20
	// maxEntries is for the children of an index, the layers of a manifest, and the referrers of an image.
	maxEntries = 10_000

	// With fewer, a registry answers 404 or swaps an index for one of its children.
	manifestTypes = string(types.OCIImageIndex + "," + types.OCIManifestSchema1 + "," + types.DockerManifestList + "," + types.DockerManifestSchema2)
)

// Document is a manifest or an index.
type Document struct {
	v1.Manifest
	Layers    descriptors `json:"layers"`
	Manifests descriptors `json:"manifests"`
}

// descriptors is a list that is counted before it is decoded, as an entry of two bytes decodes to over a hundred.
type descriptors []v1.Descriptor

var errTooManyEntries = fmt.Errorf("the list is over the limit of %d entries", maxEntries)

func (d *descriptors) UnmarshalJSON(list []byte) error {
	var entries []struct{}
	if err := json.Unmarshal(list, &entries); err != nil {
		return err
	}
	if len(entries) > maxEntries {
		return errTooManyEntries
	}
	return json.Unmarshal(list, (*[]v1.Descriptor)(d))
}

// Document fetches a manifest or an index whole. Nothing is cached.
func (c *Client) Document(ctx context.Context, q Query, digest string) (*Document, error) {
	if !ValidDigest(digest) {
		return nil, fmt.Errorf("%s: %q is not a digest", q.Repository, digest)
	}
	return read(ctx, c, q, func(s *session) (*Document, error) {
		doc, _, err := s.document(ctx, digest)
		return doc, err
	})
}

// Blob fetches a blob of up to 8 MiB, and checks it against its digest. Nothing is cached.
func (c *Client) Blob(ctx context.Context, q Query, digest string) ([]byte, error) {
	return read(ctx, c, q, func(s *session) ([]byte, error) { return s.blob(ctx, digest) })
}

// Referrers lists the artifacts attached to a digest: by the referrers API or,
// where a registry has none, from the index that clients keep under a tag.
func (c *Client) Referrers(ctx context.Context, q Query, digest string) ([]v1.Descriptor, error) {
	if !ValidDigest(digest) {
		return nil, fmt.Errorf("%s: %q is not a digest", q.Repository, digest)
	}
	return read(ctx, c, q, func(s *session) ([]v1.Descriptor, error) {
		return c.referrers.at(contentKey{s.id, digest}, nil).get(ctx, q.Since, func(ctx context.Context, _ []v1.Descriptor) ([]v1.Descriptor, error) {
			// Reading the image first shows that this credential is let in, so that a 404 below means "none".
			if _, err := s.manifest(ctx, q.Since, digest); err != nil {
				return nil, err
			}
			all, err := s.referrers(ctx, digest)
			if !errors.Is(err, ErrNotFound) && !errors.Is(err, ErrDenied) && !unsupported(err) {
				return all, err
			}
			index, _, err := s.document(ctx, AttachmentTag(digest))
			if errors.Is(err, ErrNotFound) {
				return nil, nil
			} else if err != nil {
				return nil, err
			}
			return index.Manifests, nil
		})
	})
}

// AttachmentTag is the tag under which, with or without a suffix, a digest's signatures are kept.
func AttachmentTag(digest string) string {
	return strings.Replace(digest[:min(len(digest), len("sha256:")+64)], ":", "-", 1)
}

func (s *session) referrers(ctx context.Context, digest string) (all []v1.Descriptor, err error) {
	err = s.walk(ctx, referrersPath+digest, string(types.OCIImageIndex), func(body []byte, next string) (string, error) {
		var index Document
		switch err := json.Unmarshal(body, &index); {
		case errors.Is(err, errTooManyEntries) || len(all)+len(index.Manifests) > maxEntries:
			return "", errTooManyEntries
		case err != nil:
			return "", errors.New("the answer is not an index")
		}
		all = append(all, index.Manifests...)
		return next, nil
	})
	return all, err
}

const referrersPath = "referrers/"

func manifestRequest(method, ref string) request {
	return request{method, "manifests/" + ref, manifestTypes, maxManifestBytes}
}

func (s *session) document(ctx context.Context, ref string) (doc *Document, digest string, err error) {
	body, header, done, err := s.fetch(ctx, manifestRequest(http.MethodGet, ref))
	if err != nil {
		return nil, "", err
	}
	defer done()
	doc = &Document{}
	if err := json.Unmarshal(body, doc); errors.Is(err, errTooManyEntries) {
		return nil, "", fmt.Errorf("%s: manifest %s: %w", s.repository, ref, err)
	} else if err != nil || doc.SchemaVersion != 2 {
		return nil, "", fmt.Errorf("%s: %s is not an OCI or Docker v2 manifest", s.repository, ref)
	}
	claimed := ref
	if !ValidDigest(claimed) {
		claimed = header.Get("Docker-Content-Digest")
	}
	if digest = digestOf(body, claimed); ValidDigest(claimed) && digest != claimed {
		return nil, "", fmt.Errorf("%s: manifest %s does not match its digest", s.repository, ref)
	}
	return doc, digest, nil
}

func (s *session) blob(ctx context.Context, digest string) ([]byte, error) {
	if !ValidDigest(digest) {
		return nil, fmt.Errorf("%s: %q is not a digest", s.repository, digest)
	}
	body, _, done, err := s.fetch(ctx, request{method: http.MethodGet, path: "blobs/" + digest, limit: maxBlobBytes})
	if err != nil {
		return nil, err
	}
	defer done()
	if digestOf(body, digest) != digest {
		return nil, fmt.Errorf("%s: blob %s does not match its digest", s.repository, digest)
	}
	return body, nil
}

// digestOf hashes content with the algorithm of another digest.
func digestOf(content []byte, like string) string {
	if strings.HasPrefix(like, "sha512:") {
		return fmt.Sprintf("sha512:%x", sha512.Sum512(content))
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(content))
}
