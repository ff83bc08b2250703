package kubeblocks_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/internal/ack"
)

func hasQuestion(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == ack.TolerationKey })
}

func TestADoubtIsSettledByATolerationThatIsNoChange(t *testing.T) {
	for name, c := range map[string]struct {
		content        string
		refused, asked bool
		took           time.Duration
	}{
		"other content":             {content: "other"},
		"the same content":          {content: "db:1", asked: true},
		"the toleration is refused": {content: "db:1", refused: true, took: 95 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, database(), 1)
			require.NoError(t, r.Kubelet().SetImage("db:2", fake.Image{Content: c.content}))
			r.Admit(func(admission fake.Admission) error {
				if c.refused && hasQuestion(admission.Pod) {
					return apierrors.NewForbidden(corev1.Resource("pods"), admission.Pod.Name, errors.New("the toleration is not allowed"))
				}
				return nil
			})
			r.db.Image = "db:2"
			began := r.Clock.Now()
			for passes := 0; !r.isUpdated(0); passes++ {
				require.Less(t, passes, 12)
				was := r.Pod(key(0)).ResourceVersion
				retry := r.commit(r.plan())
				// What is left has no change that a policy could object to.
				r.rollout.UpdatePolicy = "ReCreate"
				if r.Settle(); r.Pod(key(0)).ResourceVersion == was {
					r.Pass(retry)
				}
			}
			require.Equal(t, "db:2", r.Truth(key(0), "db").Image)
			require.Equal(t, c.took, r.Clock.Since(began))
			require.Equal(t, c.asked, hasQuestion(r.Pod(key(0))))
			require.Len(t, r.switchovers, 1)
			require.Empty(t, r.recreated)
		})
	}
}
