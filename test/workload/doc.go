// Package workload runs the binary of examples/workload on a real node, beside the real controllers
// of StatefulSets, DaemonSets, PodDisruptionBudgets and EndpointSlices. It holds the rollouts against those of
// the strategy RollingUpdate, and package workloadtest against the real controllers.
package workload
