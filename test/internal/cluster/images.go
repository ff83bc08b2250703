package cluster

import (
	"cmp"
	"os"
)

// Image names a test image that is already on the node. The tags are v1, v2, v3, v1-alias (the
// content of v1) and crash (exits 1). In a container, /version holds the tag of the content.
func Image(tag string) string {
	return cmp.Or(os.Getenv("PODUPDATE_IMAGE"), "example.test/app") + ":" + tag
}

// PullImage names an image with the same files as [Image], in a registry that the node pulls from.
func PullImage(tag string) string {
	return cmp.Or(os.Getenv("PODUPDATE_PULL_IMAGE"), "localhost:5000/app") + ":" + tag
}
