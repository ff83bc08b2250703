package fake

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"

	"github.com/podupdate/podupdate/fake/internal/kube"
)

// Options configure a Cluster. The zero value is Kubernetes 1.34, in later releases too,
// served from memory, with a kubelet that moves only when it is stepped.
type Options struct {
	// Version is the Kubernetes version, from "1.29" to "1.37", with or without a patch number.
	Version string
	// BinaryVersion makes the server a newer one that emulates Version, as in a two-step upgrade.
	// Only /version shows it. It is 1.33 or later, and at most three minor versions ahead.
	BinaryVersion string
	// AlphaGates turns on, in 1.37, any of H2CContainerProbe, GRPCContainerProbeTLS and
	// EmptyDirVolumeMode. Without its gate the server drops httpGet.protocol, grpc.mode and
	// emptyDir.mode. With the first, it writes "protocol: HTTP1" into pods.
	AlphaGates []string
	// ResizeGate sets the InPlacePodVerticalScaling feature gate. Nil is the version's default:
	// off up to 1.32 and on from 1.33. From 1.35 it cannot be off.
	ResizeGate *bool
	// Listen serves on a loopback TCP port, without authentication, so that another process can
	// connect. Otherwise the Config carries an in-memory transport and no socket is opened.
	Listen bool
	// RunKubelet leaves the kubelet running until Close.
	RunKubelet bool
	// Kinds are served beside the built-in ones.
	Kinds []Kind
	// Scheme is the scheme of Client and Snapshot. Nil is client-go's.
	Scheme *runtime.Scheme
	// Clock stamps objects. Nil is the real clock.
	Clock clock.PassiveClock
	// Kubelet configures the node. Its Version, ResizeGate and Clock default to the cluster's.
	Kubelet KubeletOptions
}

func (o Options) release() (kube.Release, error) {
	rel, err := kube.ParseRelease(o.Version, o.ResizeGate)
	if err == nil {
		rel, err = rel.WithAlphaGates(o.AlphaGates)
	}
	if err == nil {
		rel, err = rel.EmulatedBy(o.BinaryVersion)
	}
	return rel, err
}

// Kind describes a kind that the server stores like a custom resource with no schema.
type Kind struct {
	schema.GroupVersionKind
	// Plural is the resource's name in URLs. It defaults to the English plural in lower case.
	Plural string
	// ClusterScoped is for a kind whose objects have no namespace.
	ClusterScoped bool
	// Status gives the kind a status subresource.
	Status bool
}
