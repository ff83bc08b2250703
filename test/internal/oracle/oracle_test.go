//go:build linux

package oracle_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/test/internal/node"
	"github.com/podupdate/podupdate/test/internal/oracle"
)

// forgiving keeps the oracle's report from failing the test.
type forgiving struct {
	testing.TB
	report string
}

func (f *forgiving) Errorf(format string, args ...any) { f.report += fmt.Sprintf(format, args...) }

func TestTheOracleFindsTheFaultsOfAWrongController(t *testing.T) {
	newImage := func(s *oracle.Spec) { s.Containers[0].Image += "-next" }
	for name, tt := range map[string]struct {
		gated bool
		edit  func(*oracle.Spec)
		// The controller answers with phase. If bare, it first writes a new image, with no drain.
		phase inplace.Phase
		bare  bool
		want  oracle.Fault
		says  string
	}{
		"done on the old image": {edit: newImage, phase: inplace.Done, want: oracle.FalseDone, says: "runs v1"},
		"done on the old env":   {edit: func(s *oracle.Spec) { s.Label = "new" }, phase: inplace.Done, want: oracle.FalseDone, says: "env value"},
		"done on the old limit": {edit: func(s *oracle.Spec) { s.Containers[0].CPU = 200 }, phase: inplace.Done, want: oracle.FalseDone, says: "CPU:300"},
		"a restart after done":  {edit: func(*oracle.Spec) {}, phase: inplace.Done, bare: true, want: oracle.FalseDone, says: "after Done"},
		"no drain":              {gated: true, edit: newImage, phase: inplace.Waiting, bare: true, want: oracle.StopWhileReady},
		"a restart for nothing": {edit: func(*oracle.Spec) {}, phase: inplace.Waiting, bare: true, want: oracle.NeedlessRestart},
		"a new pod for nothing": {edit: newImage, phase: inplace.NeedsRecreate, want: oracle.FalseVerdict},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			world, judged := oracle.NewWorld(t), &forgiving{TB: t}
			next := world.Registry.Tag("app-next", "v2")
			spec := func() oracle.Spec {
				return oracle.Spec{Label: "old", Containers: []oracle.Container{{Image: world.Registry.Tag("app", "v1"), Limits: node.Limits{CPU: 300, Memory: 64}}}}
			}
			p := world.Start(judged, "pod", oracle.Traits{Gated: tt.gated, StopSeconds: 3}, spec())
			require.Empty(t, judged.report)
			p.Reconcile = func(ctx context.Context, _ *inplace.Updater, pod *corev1.Pod, _ *inplace.Target) (inplace.Result, error) {
				if changed := pod.DeepCopy(); tt.bare {
					changed.Spec.Containers[0].Image = next
					assert.NoError(t, world.Client.Patch(ctx, changed, client.StrategicMergeFrom(pod)))
				}
				return inplace.Result{Status: inplace.Status{Phase: tt.phase}, Pod: pod}, nil
			}
			target := spec()
			tt.edit(&target)
			p.Aim(target)
			p.Finish()
			p.Run(time.Minute, nil)
			assert.Equal(t, 1, world.Count(string(tt.want)), judged.report)
			assert.Contains(t, judged.report, tt.says)
		})
	}
}

func TestTheOracleWaitsToHearFromAProcessThatCrashesAfterDone(t *testing.T) {
	t.Parallel()
	world := oracle.NewWorld(t)
	first := oracle.Spec{Label: "0", Containers: []oracle.Container{{Image: world.Registry.Tag("v1", "v1"), Limits: node.Limits{CPU: 300, Memory: 64}}}}
	p := world.Start(t, "pod", oracle.Traits{LagSeconds: 4}, first)
	p.Run(8*time.Second, nil)

	p.Aim(first.With(0, func(c *oracle.Container) { c.Image = world.Registry.Tag("crash", "crash") }))

	require.Equal(t, inplace.Done, p.Finish(), "the kubelet shows the process as ready for as long as it lags")
	p.Await("the crash to be reported", func() bool { return p.Status.Reason == inplace.ReasonContainerCrashed })
	assert.Equal(t, 1, world.Count(oracle.Judged))
}
