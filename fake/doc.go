// Package fake is a pod API server and a kubelet for tests. It fails where a cluster fails: it
// refuses a change to spec.volumes, applies each version's resize rules, loses unknown fields to a
// whole-object update, and shows the misleading statuses that real kubelets show on the way.
//
// [New] in a test, or [Start] in a program, gives a [Cluster]. It speaks HTTP, so client-go and
// controller-runtime clients, informers and managers work against its Config unchanged. A
// controller's own kinds are served beside pods through [Options].Kinds.
//
// It can be Kubernetes 1.29 to 1.37. Its rules are tested against real clusters of each.
//
// The [Kubelet] moves only when told to. [Kubelet.Settle] brings every pod up to date,
// [Kubelet.Step] makes one small move, and [Kubelet.Run] keeps it going. [Image] makes an image
// slow, hungry, unpullable or crashing. [Kubelet.Container] and [Kubelet.TakeEvents] tell what truly ran.
// [NewKubelet] attaches a kubelet to any API server, envtest's included.
//
// It serves evictions, and keeps the status of PodDisruptionBudgets.
//
// To make things go wrong, see [Cluster.Admit], [Cluster.Intercept], [Cluster.FailNextWrite] and
// [Cluster.Snapshot]. [Cluster.TakeRequests] returns what was sent.
//
// # How status misleads
//
// Status misleads in the ways that it does on a node:
//
//   - During a slow stop or pull, it shows the old container as running, and as ready too unless it has a
//     readiness probe.
//   - After v1, v2, and then v3 while v1 stops, it shows a new and ready container at the latest
//     observedGeneration. That one is v2, and is stopping.
//   - When a readiness gate changes during a sync, Ready follows in the next one. If the gate opens and the
//     kubelet restarts, the pod is Ready while the old container still stops.
//   - Before 1.35.11, 1.36.4 and 1.37, it shows a higher limit that was set while the container was down, or in
//     the same sync as a new image. The pod's cgroup keeps the old limit until that resource is resized on
//     a running container. Memory stays capped, and with more CPU the container cannot start.
//   - From 1.34, it shows the new limits after a restart that adds CPU and lowers memory below the usage
//     before it. The pod's cgroup keeps both old limits, so the container cannot start.
//   - Up to 1.31, an infeasible resize freezes it, Ready included, until the resize is undone.
//   - A pod whose pull outlasts activeDeadlineSeconds fails only when the pull ends.
//   - It shows CrashLoopBackOff although nothing crashed: while pulls keep failing, and after a return to an
//     image name and size that were used in the last 10 minutes.
//   - Of two digests of one image, it shows the one that sorts first. See also [Runtime].
//
// # Versions after 1.33
//
// Pod-level resources are those of spec.resources. With Go types that lack a field, send and read it as
// JSON or in an unstructured object. What concerns CRI-O, and memory limits on a kubelet that is
// older than its server, was read from sources and not run.
//
//   - 1.34: In a pod with a pod-level limit, a missing pod-level request becomes the containers' total or
//     else that limit, ahead of admission. Pod-level values are validated against the containers', and decide
//     the QoS class and the room that the pod takes. A container with no limit inherits the pod's. The pod
//     cannot be resized.
//   - 1.35: Image volumes, hostnameOverride, restart rules and fileKeyRef are kept. Each start of a container
//     gets all image volumes again under their pull policy, and a failure blocks the containers that mount
//     the volume. A replacement container shows as started too early: see [Image] and [Kubelet.Restart].
//   - 1.35.11, 1.36.4 and 1.37: A higher limit that is set while the container is down reaches the pod's
//     cgroup, unless the sandbox is lost too, or the size is that of the container's last start. Give the
//     version its patch number.
//   - 1.36: pods/resize changes and adds pod-level CPU and memory, and cannot remove them. Under
//     RestartContainer, a container restarts when a limit that it inherits moves. The pod's status.resources
//     includes its overhead, and is inexact: the memory limit is in pages, the CPU request comes from a cgroup
//     weight, and on 1.36 the memory request keeps its first value. Plain init containers can be resized,
//     and may not have RestartContainer.
//   - 1.37: Pod-level values are filled in after admission, for any pod that has one, and so is a limit that
//     every container has. An empty spec.resources no longer makes a pod BestEffort. A resize that leaves
//     spec.resources out keeps it, and a container with a resource claim can be resized.
//
// From 1.36 the server checks a resize against the pod's node. To get each of its 403s, request more than
// [KubeletOptions].Capacity, change the node's label kubernetes.io/os, empty its DeclaredFeatures, or
// delete the node. For "not yet ready to handle request", use [Cluster.FailNextWrite].
package fake
