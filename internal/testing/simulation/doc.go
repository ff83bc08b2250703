// Package simulation holds a test and nothing else. It runs seeded sequences of updates and
// faults on package fake, checks eight promises after every event, and shrinks a sequence that
// breaks one:
//
//  1. No planned restart hits a gated pod that is still Ready.
//  2. Done means that, in the version of the pod that was read, every long-running container
//     truly runs the target as admitted, under limits that the pod's cgroup does not undercut.
//  3. Once the faults stop, the pod reaches the last target with its gate open, or the result
//     says why it cannot, and that reason is true of this pod. No wait outlasts its length.
//  4. No container restarts that no plan named, and nothing that others own changes.
//  5. A settled pod causes no request.
//  6. A budget of one never takes down a second replica.
//  7. Where updates pause, no image is written and no gate opens on a new container before the
//     controller has resumed, and an undisturbed update does not ask twice.
//  8. Progress and StageOf agree with an updater on whether the pod is done.
//
// The faults are stale reads, lost replies, crashes of controllers and containers, races, a
// replaced pod, a server that refuses or drops writes, a Puller that cannot clean up, and a leader
// whose clock is fast. On the node they are slow stops and pulls, a paused or restarted kubelet, a
// killed sandbox, readiness probes, a tag that moves, two digests of one content, and an image that
// needs more memory than its limit. A floor on the share of sequences that end Done keeps the
// excuses of promise 3 from hiding an engine that gives up.
//
// A few sequences have a version after 1.34, another runtime, startup probes, spec.resources, an init
// container that is resized, a label mounted by subPath, or volumes whose order changes. Only Go types that show a
// pod's status.resources let spec.resources be resized, so run it under "hack/with-deps newest" too.
//
// The kubelet lags at will. Unless it is paused, it does what it can before the clock moves, and
// controllers go on working while a container stops or an image is pulled. Sequences stay inside
// the limits that the engine states: the kubelet restarts at most once, and a pod with no gate has
// a termination grace period that covers a pause and the stops and pulls of its containers.
//
//	go test ./internal/testing/simulation -sequences 100000 -timeout 0
//	go test ./internal/testing/simulation -seed 1234 -sequences 1 -traces DIRECTORY
package simulation
