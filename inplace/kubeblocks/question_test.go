package kubeblocks_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/kubeblocks"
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
			r := start(t, database())
			require.NoError(t, r.Kubelet().SetImage("db:2", fake.Image{Content: c.content}))
			r.Admit(func(admission fake.Admission) error {
				if c.refused && hasQuestion(admission.Pod) {
					return apierrors.NewForbidden(corev1.Resource("pods"), admission.Pod.Name, errors.New("the toleration is not allowed"))
				}
				return nil
			})
			r.db.Image = "db:2"
			began, switchovers, policies := r.Clock.Now(), 0, 0
			for passes, decision := 0, r.plan(r.pod()); decision.Phase != inplace.Done || decision.Write != nil; decision = r.plan(r.pod()) {
				passes++
				require.Less(t, passes, 12, decision.String())
				if decision.NeedsSwitchover() {
					switchovers++
				}
				if decision.NeedsPolicy() {
					policies++
				}
				require.NoError(t, decision.Commit(r.Ctx, r.Adapter))
				if r.Settle(); decision.Write == nil {
					r.Pass(decision.RequeueAfter)
				}
			}
			require.Equal(t, "db:2", r.Truth(client.ObjectKeyFromObject(r.desired), "db").Image)
			require.Equal(t, c.took, r.Clock.Since(began))
			require.Equal(t, c.asked, hasQuestion(r.pod()))
			require.Equal(t, 1, switchovers)
			require.Equal(t, 1, policies)

			pod, options := r.pod(), kubeblocks.Options()
			require.Empty(t, r.plan(pod).Plan.Changes)
			require.Equal(t, inplace.Finished, kubeblocks.StageOf(pod, r.desired, options, r.Clock.Now()))
		})
	}
}
