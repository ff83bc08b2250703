// Package graph stands in for the plan of KubeBlocks' commit phase.
package graph

// A Plan writes what a pass has changed in its tree.
type Plan interface{ Execute() error }
