// Package host is a small controller of KubeBlocks' shape, on which the glue of docs/kubeblocks.md compiles
// and runs. Each glue.go has what the guide quotes. The other files stand in for KubeBlocks: they have its
// names and none of its code, and only as much behaviour as the tests need.
package host
