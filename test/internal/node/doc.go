// Package node reaches past the API server to the node under a test: its processes, its cgroups,
// its kubelet and the registry that it pulls from.
package node
