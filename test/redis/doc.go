// Package redis rolls a StatefulSet of real Redis servers with the binary of examples/workload, while a
// client writes to them.
package redis
