package kubelet

import (
	"cmp"
	"slices"
	"strings"
)

// The container runtimes, besides the default. See fake.Runtime.
const (
	RuntimeContainerd2 = "containerd2"
	RuntimeCRIO        = "cri-o"
)

// scheme begins a container's ID and the runtime's version.
func (k *Kubelet) scheme() string {
	if k.opts.Runtime == RuntimeCRIO {
		return "cri-o://"
	}
	return "containerd://"
}

// reportedImage is what status says for some content. A runtime stores images by content, so this
// comes from all the names that the node has for it, and not from the name in the spec.
type reportedImage struct{ name, id string }

func configID(content string) string { return digestOf("config of " + content) }

func (s *imageStore) report(content string) reportedImage {
	if s.runtime == "" {
		return s.firstKnown[content]
	}
	tags, digests := s.namesOf(content)
	if s.runtime == RuntimeContainerd2 {
		return reportedImage{name: cmp.Or(first(tags), configID(content)), id: cmp.Or(first(digests), configID(content))}
	}
	id := cmp.Or(first(digests), strings.TrimPrefix(configID(content), "sha256:"))
	slices.SortFunc(tags, func(a, b string) int { return cmp.Compare(s.added[b], s.added[a]) })
	return reportedImage{name: cmp.Or(first(tags), id), id: id}
}

func first(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return names[0]
}

// namesOf returns the node's names for the content, in alphabetical order.
func (s *imageStore) namesOf(content string) (tags, digests []string) {
	for name, image := range s.cached {
		switch {
		case image.Content != content:
		case strings.Contains(name, "@"):
			digests = append(digests, name)
		default:
			tags = append(tags, name)
		}
	}
	slices.Sort(tags)
	slices.Sort(digests)
	return tags, digests
}

// crossNames pairs every repository that the node knows for the image with every digest, as CRI-O
// does. Such a name resolves on the node, whether or not its registry has ever had it.
func (s *imageStore) crossNames(image Image) {
	tags, digests := s.namesOf(image.Content)
	for _, name := range slices.Concat(tags, digests) {
		repository, _, byDigest := strings.Cut(name, "@")
		if !byDigest {
			repository = name[:strings.LastIndex(name, ":")]
		}
		for _, other := range digests {
			_, digest, _ := strings.Cut(other, "@")
			pair := repository + "@" + digest
			if _, known := s.cached[pair]; !known {
				s.cached[pair], s.invented[pair] = image, true
			}
		}
	}
}
