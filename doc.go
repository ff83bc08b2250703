// Package podupdate is the root of a library of Kubernetes pod update primitives.
package podupdate
