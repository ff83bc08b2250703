package kube

import (
	"crypto/sha256"
	"regexp"
	"strings"
)

// ImageName is a parsed name, completed as a container runtime completes it.
type ImageName struct{ Written, Repository, Tag, Digest string }

var imageNamePattern = regexp.MustCompile(
	`^((?:[a-zA-Z0-9][a-zA-Z0-9.-]*(?::[0-9]+)?/)?[a-z0-9]+(?:(?:[._/]|__|-+)[a-z0-9]+)*)(?::(\w[\w.-]*))?(?:@(sha256:[0-9a-f]+))?$`)

// ParseImageName reports false for a name that a kubelet would refuse.
func ParseImageName(name string) (ImageName, bool) {
	m := imageNamePattern.FindStringSubmatch(name)
	if m == nil {
		return ImageName{}, false
	}
	ref := ImageName{Written: name, Repository: m[1], Tag: m[2], Digest: m[3]}
	badDigest := ref.Digest != "" && len(ref.Digest) != len("sha256:")+2*sha256.Size
	if badDigest || len(ref.Tag) > 128 {
		return ImageName{}, false
	}
	if host, _, nested := strings.Cut(ref.Repository, "/"); !nested {
		ref.Repository = "docker.io/library/" + ref.Repository
	} else if !strings.ContainsAny(host, ".:") && host != "localhost" {
		ref.Repository = "docker.io/" + ref.Repository
	}
	if ref.Tag == "" && ref.Digest == "" {
		ref.Tag = "latest"
	}
	return ref, true
}

// String leaves out a tag that stands beside a digest, because the runtime ignores it.
func (n ImageName) String() string {
	if n.Digest != "" {
		return n.Repository + "@" + n.Digest
	}
	return n.Repository + ":" + n.Tag
}
