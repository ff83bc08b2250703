package workload

import (
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// InPlaceAnnotation marks a set for the admission policies in examples/workload/deploy/policies. With the
// value "true" that example serves the set. Give it "operator" for a set that your own [Roller] serves.
const InPlaceAnnotation = "podupdate.io/in-place"

// Under RollingUpdate, only a validating policy keeps Kubernetes from replacing the pods. The same policy
// refuses a dry run on the set's status that comes from this field manager. So one request shows that it is
// installed and takes in this very set, and needs no right to read policies or to delete pods.
const (
	probeManager = "podupdate-probe"
	keptMessage  = "its pods are updated in place"
	// probePeriod is how long the answer holds that there is no policy.
	probePeriod = 10 * time.Second
)

// A keeping is what the last probe has found.
type keeping struct {
	kept bool
	at   time.Time
}

// isKept reports whether the policy holds for the set. Once it has, it is asked about only during a rollout.
func (s *set) isKept(ctx context.Context) (bool, error) {
	ro, status, now := s.rolloutOf(s.Object), &s.stateful.Status, s.clock.Now()
	ro.passing.Lock()
	defer ro.passing.Unlock()
	rolledOut := int(status.UpdatedReplicas) >= int(ptr.Deref(s.stateful.Spec.Replicas, 1))-s.options.Partition
	if last := ro.keeping; last.kept && rolledOut || !last.kept && now.Sub(last.at) < probePeriod {
		return last.kept, nil
	}
	err := s.cache.Status().Patch(ctx, s.stateful.DeepCopy(), client.RawPatch(types.MergePatchType, []byte("{}")), client.DryRunAll, client.FieldOwner(probeManager))
	kept := err != nil && strings.Contains(err.Error(), keptMessage)
	if !kept && client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("asking whether a policy keeps the set's pods: %w", err)
	}
	ro.keeping = keeping{kept, now}
	return kept, nil
}

func (s *set) notKept() error {
	return fmt.Errorf("%s has the update strategy RollingUpdate and no admission policy keeps its pods, so Kubernetes replaces them; "+
		"apply examples/workload/deploy/policies and give the set the annotation %s, or else use OnDelete", s.GetName(), InPlaceAnnotation)
}
