// Package simulation holds a test and nothing else. It runs seeded sequences of updates and
// faults on package fake, checks five promises after every event, and shrinks a sequence that
// breaks one:
//
//  1. No planned restart hits a gated pod that is still Ready.
//  2. Done means that, in the version of the pod that was read, every long-running container
//     truly runs the target as admitted.
//  3. Once the faults stop, the pod reaches the last target with its gate open, or the result
//     says why it cannot.
//  4. No container restarts that no plan named, and nothing that others own changes.
//  5. A settled pod causes no request.
//
// The kubelet lags at will, but catches up before the clock moves: that is the limit which the
// settle period states.
//
//	go test ./internal/simulation -sequences 100000 -timeout 0
//	go test ./internal/simulation -seed 1234 -sequences 1
package simulation
