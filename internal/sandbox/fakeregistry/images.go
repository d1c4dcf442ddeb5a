package fakeregistry

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	manifestType = "application/vnd.oci.image.manifest.v1+json"
	indexType    = "application/vnd.oci.image.index.v1+json"
	configType   = "application/vnd.oci.image.config.v1+json"
)

// Image describes an image to push. Every push gets a new digest.
type Image struct {
	// Built is the build time. Zero means a second after the previous such push.
	Built time.Time
	// Platforms are like "linux/arm/v7". None means linux/amd64; several make an index.
	Platforms   []string
	Labels      map[string]string // in the configuration
	Annotations map[string]string // on the manifests and the index
}

type repository struct {
	tags      map[string]string // to digests
	sorted    []string          // nil when stale
	manifests map[string]string // digest to media type
}

type platform struct {
	OS           string `json:"os"`
	Architecture string `json:"architecture"`
	Variant      string `json:"variant,omitempty"`
}

type descriptor struct {
	MediaType    string            `json:"mediaType"`
	Digest       string            `json:"digest"`
	Size         int               `json:"size"`
	ArtifactType string            `json:"artifactType,omitempty"`
	Platform     *platform         `json:"platform,omitempty"`
	Annotations  map[string]string `json:"annotations,omitempty"`
}

// manifest is an image's manifest or an index.
type manifest struct {
	SchemaVersion int               `json:"schemaVersion"`
	MediaType     string            `json:"mediaType"`
	ArtifactType  string            `json:"artifactType,omitempty"`
	Config        descriptor        `json:"config,omitzero"`
	Layers        []descriptor      `json:"layers,omitzero"`
	Manifests     []descriptor      `json:"manifests,omitzero"`
	Subject       descriptor        `json:"subject,omitzero"`
	Annotations   map[string]string `json:"annotations,omitempty"`
}

type imageConfig struct {
	platform
	Created time.Time `json:"created"`
	Author  string    `json:"author"` // differs between pushes, so that digests do
	Config  struct {
		Labels map[string]string `json:",omitempty"`
	} `json:"config"`
	RootFS struct {
		Type    string   `json:"type"`
		DiffIDs []string `json:"diff_ids"`
	} `json:"rootfs"`
}

// Push adds a linux/amd64 image for each tag, each built a second after the
// one before, and returns the digest of the last.
func (r *Registry) Push(repo string, tags ...string) (digest string) {
	for _, tag := range tags {
		digest = r.PushImage(repo, tag, Image{})
	}
	return digest
}

// PushImage adds one image and returns its digest.
func (r *Registry) PushImage(repo, tag string, image Image) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if image.Built.IsZero() {
		r.clock = r.clock.Add(time.Second)
		image.Built = r.clock
	}
	if len(image.Platforms) == 0 {
		image.Platforms = []string{"linux/amd64"}
	}
	into := r.repository(repo)
	var children []descriptor
	for _, name := range image.Platforms {
		children = append(children, r.build(into, image, name))
	}
	top := children[0]
	if len(children) > 1 {
		top = r.storeManifest(into, manifest{MediaType: indexType, Manifests: children, Annotations: image.Annotations})
	}
	into.tag(tag, top.Digest)
	return top.Digest
}

// Tag points a tag at the image of another tag, or at a digest.
func (r *Registry) Tag(repo, tag, from string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	in := r.repository(repo)
	in.tag(tag, in.resolve(from))
}

// Delete removes a tag, or a digest with all of its tags.
func (r *Registry) Delete(repo, tagOrDigest string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	in := r.repository(repo)
	delete(in.manifests, tagOrDigest)
	maps.DeleteFunc(in.tags, func(tag, digest string) bool { return tag == tagOrDigest || digest == tagOrDigest })
	in.sorted = nil
}

// Digest is what a tag points at, or "".
func (r *Registry) Digest(repo, tag string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if in := r.repositories[repo]; in != nil {
		return in.tags[tag]
	}
	return ""
}

// ImageID is what a kubelet reports after pulling an image now, or "" if this
// registry does not have the tag.
func (r *Registry) ImageID(image string) string {
	name, tag, digest := Split(image)
	if digest == "" {
		digest = r.Digest(strings.TrimPrefix(name, r.Host+"/"), tag)
	}
	if digest == "" {
		return ""
	}
	return name + "@" + digest
}

// Split takes an image reference apart. It shares nothing with the parser under test.
func Split(image string) (name, tag, digest string) {
	name, digest, _ = strings.Cut(image, "@")
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
		name, tag = name[:colon], name[colon+1:]
	}
	return name, tag, digest
}

func (r *Registry) build(into *repository, image Image, platformName string) descriptor {
	var p platform
	p.OS, p.Architecture, _ = strings.Cut(platformName, "/")
	p.Architecture, p.Variant, _ = strings.Cut(p.Architecture, "/")
	r.builds++
	config := imageConfig{platform: p, Created: image.Built.UTC(), Author: "build " + strconv.Itoa(r.builds)}
	config.Config.Labels = image.Labels
	config.RootFS.Type, config.RootFS.DiffIDs = "layers", []string{}
	built := r.storeManifest(into, manifest{
		MediaType: manifestType, Config: r.store(configType, encode(config)), Layers: []descriptor{}, Annotations: image.Annotations,
	})
	built.Platform = &p
	return built
}

func (r *Registry) storeManifest(into *repository, m manifest) descriptor {
	m.SchemaVersion = 2
	stored := r.store(m.MediaType, encode(m))
	into.manifests[stored.Digest] = m.MediaType
	return stored
}

func (r *Registry) store(mediaType string, content []byte) descriptor {
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256(content))
	r.blobs[digest] = content
	return descriptor{MediaType: mediaType, Digest: digest, Size: len(content)}
}

// repository finds or makes a repository.
func (r *Registry) repository(name string) *repository {
	if r.repositories[name] == nil {
		r.repositories[name] = &repository{tags: map[string]string{}, manifests: map[string]string{}}
	}
	return r.repositories[name]
}

func (in *repository) tag(tag, digest string) {
	in.tags[tag] = digest
	in.sorted = nil
}

func (in *repository) resolve(tagOrDigest string) string {
	if digest, ok := in.tags[tagOrDigest]; ok {
		return digest
	}
	return tagOrDigest
}

func (in *repository) list() []string {
	if in.sorted == nil {
		in.sorted = slices.Sorted(maps.Keys(in.tags))
	}
	return in.sorted
}

func encode[T any](value T) []byte {
	raw, err := json.Marshal(value)
	if err != nil {
		panic(err) // only this package's own plain structs come here
	}
	return raw
}
