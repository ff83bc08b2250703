// Package workload runs the binary of examples/workload on a real node, beside the real controllers
// of StatefulSets, DaemonSets, PodDisruptionBudgets and EndpointSlices.
package workload
