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
package fake
