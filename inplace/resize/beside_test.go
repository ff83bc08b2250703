package resize_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/resize"
)

// The update begins first, and has a new image and a new CPU request for app. The autoscaler wants
// another request, and a higher memory limit for both containers.
func TestNeitherAnUpdaterNorAResizerUndoesTheOtherInAnyOrder(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			f, random := newFixture(t, fake.Options{}), rand.New(rand.NewPCG(seed, 0))
			target := f.target(inplace.TargetOptions{}, func(spec *corev1.PodSpec) {
				spec.Containers[0].Image, spec.Containers[0].Resources.Requests = "app:v2", values("requests.cpu=1500m requests.memory=1Gi").Requests
			})
			requests := []resize.Request{ask("app", "requests.cpu=500m"), ask("app", "limits.memory=2Gi"), ask("other", "limits.memory=3Gi")}
			update, states, sent := f.update(target), make([]resize.State, len(requests)), 0
			for steps := 0; update.Phase != inplace.Done || fmt.Sprint(states) != "[Done Done Done]"; steps++ {
				require.Less(t, steps, 1000, "the update is %s, and the resizes are %s", update.Status, states)
				switch n := random.IntN(8); {
				case n < len(requests):
					result, made, err := f.try(f.pod(), requests[n])
					require.NoError(t, err)
					require.Contains(t, []resize.State{resize.Waiting, resize.InProgress, resize.Done}, result.State, "%s", result)
					states[n], sent = result.State, sent+len(made)
				case n == len(requests):
					update = f.update(target)
					require.Contains(t, []inplace.Phase{inplace.Waiting, inplace.Done}, update.Phase, "%s", update.Status)
				default:
					_, err := f.Kubelet().Step(f.ctx, f.key)
					require.NoError(t, err)
					f.clock.Step(200 * time.Millisecond)
				}
			}
			f.settle(0)
			require.Equal(t, inplace.Done, f.update(target).Phase)
			require.Equal(t, len(requests), sent, "a resize was undone, and sent again")
			app, other := f.truth("app"), f.truth("other")
			require.Equal(t, "app:v2 1 500m 2Gi, 0 3Gi", fmt.Sprintf("%s %d %s %s, %d %s",
				app.Image, app.RestartCount, app.Resources.Requests.Cpu(), app.LimitsInForce.Memory(), other.RestartCount, other.LimitsInForce.Memory()))
		})
	}
}
