// Package churn drives pods on a real node through random targets, rollbacks and faults, and has
// package oracle judge every answer. A seed fixes each pod's choices, but not the node's timing.
//
// With no flags it is the short run of CI. `make churn` is the long one.
package churn
