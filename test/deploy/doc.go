// Package deploy installs examples/workload into a real cluster from its own manifests, and rolls a chart out
// with the tools that people deploy with.
package deploy
