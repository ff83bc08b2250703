// Package imageref takes image names apart, as far as the kubelet's rules need.
package imageref

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Ref is an image name as it was spelled. Any part may be empty.
type Ref struct {
	Repository, Tag, Digest string
}

// Parse splits a name from a pod's spec, or an imageID from its status. It does not validate:
// the API server accepts malformed names too.
func Parse(name string) Ref {
	// Docker's runtime puts a scheme in front of an imageID.
	if _, rest, ok := strings.Cut(name, "://"); ok {
		name = rest
	}
	if strings.HasPrefix(name, "sha256:") {
		return Ref{Digest: name}
	}
	if len(name) == 64 && strings.Trim(name, "0123456789abcdef") == "" {
		// CRI-O leaves the algorithm out. No repository may have such a name.
		return Ref{Digest: "sha256:" + name}
	}
	var r Ref
	r.Repository, r.Digest, _ = strings.Cut(name, "@")
	if colon := strings.LastIndexByte(r.Repository, ':'); colon > strings.LastIndexByte(r.Repository, '/') {
		r.Repository, r.Tag = r.Repository[:colon], r.Repository[colon+1:]
	}
	return r
}

func (r Ref) String() string {
	name := r.Repository
	if r.Tag != "" {
		name += ":" + r.Tag
	}
	if r.Digest != "" {
		name += "@" + r.Digest
	}
	return name
}

// SameRepository reports whether both are in one repository, with or without Docker Hub's
// implied host and namespace.
func (r Ref) SameRepository(other Ref) bool {
	return short(r.Repository) == short(other.Repository)
}

// IsShortFor reports whether r names no registry, and full is r's repository in some registry.
func (r Ref) IsShortFor(full Ref) bool {
	first, _, nested := strings.Cut(r.Repository, "/")
	hasRegistry := nested && (first == "localhost" || strings.ContainsAny(first, ".:"))
	return !hasRegistry && strings.HasSuffix(full.Repository, "/"+r.Repository)
}

// Same reports whether a and b are one name once a runtime has filled in what is implied.
func Same(a, b string) bool {
	x, y := Parse(a), Parse(b)
	if x.Digest != "" || y.Digest != "" {
		return x.SameRepository(y) && x.Digest == y.Digest
	}
	return x.SameRepository(y) && (x.Tag == y.Tag || x.latest() && y.latest())
}

// DefaultPullPolicy returns the policy that the API server gives an image that has none.
func DefaultPullPolicy(name string) corev1.PullPolicy {
	if Parse(name).latest() {
		return corev1.PullAlways
	}
	return corev1.PullIfNotPresent
}

func (r Ref) latest() bool {
	return r.Tag == "latest" || r.Tag == "" && r.Digest == ""
}

func short(repository string) string {
	for _, implied := range [...]string{"index.docker.io/", "docker.io/", "library/"} {
		repository = strings.TrimPrefix(repository, implied)
	}
	return repository
}
