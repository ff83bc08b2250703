package kruise

import (
	"context"
	"time"

	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/kuberules"
)

// Options holds what is the same for every workload of a [Control].
type Options struct {
	// Server is the API server's version. Without it, a resize is an error.
	Server *apiversion.Info
	// VerticalScaling is the feature gate InPlaceWorkloadVerticalScaling. As in Kruise, it is the
	// operator's word that the cluster can resize; without it, a new size needs a new pod.
	VerticalScaling bool
	// EnvFromMetadata is the feature gate InPlaceUpdateEnvFromMetadata: Kruise's node daemon restarts
	// a regular container whose env var reads a label or an annotation that changes.
	EnvFromMetadata bool
	// StaleEnv is for every value that the daemon does not renew. The default is
	// [inplace.StaleEnvIgnore], which is what Kruise does.
	StaleEnv inplace.StaleEnv
	// KubeletVersion looks up a node's version, as in [inplace.Options].
	KubeletVersion func(ctx context.Context, node string) (string, error)
	// Clock times grace periods and deadlines. It is the real one by default.
	Clock clock.PassiveClock
}

// A Workload holds what varies between CloneSets, StatefulSets and DaemonSets.
type Workload struct {
	// GracePeriod is as in [inplace.TargetOptions].
	GracePeriod time.Duration
	// RecreateOnClaimChange asks for a new pod if two revisions have different hashes of their volume
	// claim templates. A revision that has no hash agrees with any.
	RecreateOnClaimChange bool
	// Recorder, if set, gets a warning for a pod's controller when the pod's update stalls or is refused.
	Recorder record.EventRecorder
}

// Marks are the labels and annotations that a pod gets in the write which starts its update.
type Marks struct {
	// Labels must have controller-revision-hash.
	Labels map[string]string
	// Annotations are those that Kruise's AdditionalFuncs set, if any.
	Annotations map[string]string
}

// cluster leaves unknown what it cannot read, so that a plan which hangs on that says so.
func (o *Options) cluster() (cluster inplace.Cluster) {
	if o.Server != nil {
		known, _ := inplace.ClusterOf(o.Server.Major + "." + o.Server.Minor)
		cluster.Version = known.Version
	}
	switch {
	case !o.VerticalScaling:
		cluster.Resize = inplace.ResizeNone
	case cluster.Version == nil:
	case kuberules.ResizeHasSubresource.In(cluster.Version):
		cluster.Resize = inplace.ResizeSubresource
	default:
		cluster.Resize = inplace.ResizeThroughPod
	}
	return cluster
}

// targetOptions keeps Kruise's choices wherever there is an option for them.
func (o *Options) targetOptions(w Workload) inplace.TargetOptions {
	options := inplace.TargetOptions{
		GracePeriod: w.GracePeriod, StaleEnv: o.StaleEnv, Witness: Witness,
		// Kruise writes any label or annotation with no restart, and resizes whatever the volumes are.
		Keys: inplace.Keys{Live: []string{"*"}}, Accept: inplace.Accept{VolumeSize: true},
		// Kruise never deletes a pod once it has the new revision's label.
		StuckResize: inplace.StuckResize{Infeasible: inplace.RemedyStall},
	}
	if o.EnvFromMetadata {
		options.StaleEnvRules = []inplace.StaleEnvRule{{Source: inplace.SourceEnvFromMetadata, Kind: inplace.KindRegular, Then: inplace.StaleEnvAgent}}
	}
	return options
}
