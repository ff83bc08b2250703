// Package cgroups tests the resizes that depend on the node's cgroups, and judges them from inside the
// containers. It runs on hack/real-node, with cgroup v1, and on hack/vm-node, with cgroup v2 and systemd.
package cgroups
