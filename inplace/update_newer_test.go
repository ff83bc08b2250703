package inplace_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

const initFeature = "InPlacePodVerticalScalingInitContainers"

func (r *rig) initShows() *corev1.ResourceRequirements {
	return r.pod().Status.InitContainerStatuses[0].Resources
}

func TestAnInitContainerIsResizedWithoutRunning(t *testing.T) {
	limit := func(memory string) string { return "resources: {limits: {memory: " + memory + "}}" }
	// Every container has a limit, and so the pod's cgroup has one.
	r := newRig(t, fake.Options{Version: "1.36"}).start(initial(limit("32Mi")), side(limit("32Mi")), b(limit("32Mi")))
	r.aim(initial(limit("1Gi"))).expect(inplace.Waiting, inplace.ReasonResizing)
	r.expect(inplace.Waiting, inplace.ReasonResizing)
	r.settle()
	r.expect(inplace.Done, "")
	r.expect(inplace.Done, "")
	require.Equal(t, "1Gi", r.initShows().Limits.Memory().String())
	require.Empty(t, r.restarted())
}

func TestTheResizeOfAFinishedInitContainerCanBeDeferred(t *testing.T) {
	r := newRig(t, fake.Options{Version: "1.37"}).start(initial(cpu("100m")))
	free := r.crowd()
	r.aim(initial(cpu("3"))).endsAs(inplace.Stalled, inplace.ReasonResizeDeferred)
	free()
	r.finish()
	require.Equal(t, "3", r.initShows().Requests.Cpu().String())
}

func TestWhenAnInitContainerCannotBeResized(t *testing.T) {
	declaring := func(names ...string) inplace.Cluster {
		cluster := clusterOf(t, "1.36")
		cluster.NodeFeatures = inplace.DeclaredFeatures(names...)
		return cluster
	}
	for name, c := range map[string]struct {
		cluster inplace.Cluster
		base    string
		want    inplace.Verdict
	}{
		"an unknown node":    {clusterOf(t, "1.36"), cpu("1"), inplace.InPlace},
		"a node that can":    {declaring("Other", initFeature), cpu("1"), inplace.InPlace},
		"a node that cannot": {declaring(), cpu("1"), inplace.Recreate},
		"1.35":               {clusterOf(t, "1.35"), cpu("1"), inplace.Recreate},
		"RestartContainer":   {clusterOf(t, "1.36"), restartsForMemory, inplace.Recreate},
	} {
		t.Run(name, func(t *testing.T) {
			from, to := newTarget(t, inplace.TargetOptions{}, initial(c.base)), newTarget(t, inplace.TargetOptions{}, initial(c.base), initial(cpu("2")))
			plan, err := inplace.Compare(from, to, c.cluster)
			require.NoError(t, err)
			require.Equal(t, c.want, plan.Verdict, plan)
		})
	}
}

func TestANodesFeaturesAreLookedUpOnlyWhereTheyDecide(t *testing.T) {
	r := newRig(t, fake.Options{Version: "1.36"}).start(initial(cpu("10m")))
	var (
		asked    int
		declared []string
		failure  error
	)
	r.use(inplace.Options{Cluster: r.Capabilities(), NodeFeatures: func(_ context.Context, node string) ([]string, error) {
		require.Equal(t, r.pod().Spec.NodeName, node)
		asked++
		return declared, failure
	}})
	r.aim(a(cpu("200m") + ", " + image("2"))).finish()
	require.Zero(t, asked)

	r.TakeRequests()
	require.Contains(t, r.aim(initial(cpu("20m"))).expect(inplace.NeedsRecreate, inplace.ReasonResizeUnsupported).Message, initFeature)
	failure = errors.New("no answer")
	result, err := r.try()
	require.ErrorIs(t, err, failure)
	require.NotEqual(t, inplace.NeedsRecreate, result.Phase)
	require.NotContains(t, r.requests(), "patch/resize")

	declared, failure = list(initFeature), nil
	r.finish()
}

func TestEachRefusalOfResizeAdmission(t *testing.T) {
	node := func(r *rig) *corev1.Node {
		n := &corev1.Node{}
		n.Name = r.pod().Spec.NodeName
		return n
	}
	toWindows := func(r *rig) {
		label := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"kubernetes.io/os":"windows"}}}`))
		require.NoError(t, r.Client().Patch(r.ctx, node(r), label))
	}
	for name, c := range map[string]struct {
		declared []string
		prepare  func(*rig)
		cpu      string
		remedy   inplace.Remedy
		phase    inplace.Phase
		reason   inplace.Reason
	}{
		"NodeCapacity":          {cpu: "6", phase: inplace.NeedsRecreate, reason: inplace.ReasonResizeInfeasible},
		"NodeCapacity, stalled": {cpu: "6", remedy: inplace.RemedyStall, phase: inplace.Stalled, reason: inplace.ReasonResizeInfeasible},
		"UnsupportedPlatform":   {prepare: toWindows, cpu: "1", phase: inplace.NeedsRecreate, reason: inplace.ReasonResizeInfeasible},
		"requires features":     {declared: []string{}, cpu: "1", phase: inplace.NeedsRecreate, reason: inplace.ReasonRefusedInPlace},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, fake.Options{Version: "1.36", Kubelet: fake.KubeletOptions{DeclaredFeatures: c.declared}}).start(initial(cpu("10m")))
			if r.options.StuckResize.Infeasible = c.remedy; c.prepare != nil {
				c.prepare(r)
			}
			r.aim(initial(cpu(c.cpu))).endsAs(c.phase, c.reason)
			require.True(t, r.ready())
			r.aim().finish()
		})
	}
}

func TestAServerThatCannotJudgeAResizeGivesNoVerdict(t *testing.T) {
	forbid := func(words string) error {
		return apierrors.NewForbidden(corev1.Resource("pods"), "db", errors.New(words))
	}
	for refusal, passes := range map[error]bool{
		forbid("not yet ready to handle request"):                                              true,
		forbid(`node "fake" not found`):                                                        true,
		apierrors.NewInternalError(errors.New("storage is down")):                              true,
		forbid("ValidatingAdmissionPolicy 'p' denied request: pod update requires features x"): false,
	} {
		t.Run(refusal.Error(), func(t *testing.T) {
			r := newRig(t, fake.Options{Version: "1.36"}).start(a(restartsForCPU))
			allow := r.refuseSpecChanges(refusal)
			r.aim(a(cpu("200m"))).expect(inplace.Waiting, inplace.ReasonDraining)
			r.settle()
			result, err := r.try()
			require.ErrorContains(t, err, refusal.Error())
			require.Equal(t, passes, result.Phase == inplace.Waiting, result.Status)

			// If it goes on, the pod serves again.
			for i := 0; result.Phase == inplace.Waiting && i < 10; i++ {
				r.pass(time.Minute)
				result, _ = r.try()
			}
			require.Equal(t, inplace.ReasonWriteDenied, result.Reason)
			require.True(t, r.gateOpen())
			allow()
			r.finish()
		})
	}
}

func TestImageUpdatesEndAndAreNeverDoneEarlyOnEachRuntime(t *testing.T) {
	for _, runtime := range []fake.Runtime{fake.RuntimeCRIO, fake.RuntimeContainerd2} {
		for name, change := range map[string]func(*rig){
			"another image": func(r *rig) { r.aim(a(image("2"))) },
			"an alias":      func(r *rig) { r.aim(a(image("alias"))) },
			"a rollback": func(r *rig) {
				r.aim(a(image("2"))).write()
				r.move(fake.Observe)
				r.aim()
			},
			"a restart by digest": func(r *rig) {
				r.options.Restart = inplace.Restart{ID: "1", Containers: list("a")}
				r.aim()
			},
		} {
			t.Run(string(runtime)+"/"+name, func(t *testing.T) {
				r := newRig(t, fake.Options{Version: "1.37", Kubelet: fake.KubeletOptions{Runtime: runtime}}).start()
				first := r.truth("a").ID
				change(r)
				r.stepUntilDone()
				done := r.truth("a")
				require.True(t, done.Running && !done.Stopping)
				require.NotEqual(t, first, done.ID)
				require.Equal(t, r.pod().Spec.Containers[0].Image, done.Image)
				r.pass(10 * time.Minute)
				require.Equal(t, done.ID, r.truth("a").ID, "it was replaced after Done")
				require.NotContains(t, r.restarted(), "b")
			})
		}
	}
}

// stepUntilDone reconciles after every single move of the kubelet.
func (r *rig) stepUntilDone() {
	r.t.Helper()
	for range 100 {
		result, moved := r.reconcile(), false
		if result.Phase == inplace.Done {
			return
		}
		for _, move := range []fake.Move{fake.Publish, fake.Act, fake.Observe} {
			if !moved {
				var err error
				moved, err = r.Kubelet().Step(r.ctx, r.key, move)
				require.NoError(r.t, err)
			}
		}
		if !moved {
			r.clock.Step(min(result.RequeueAfter, 10*time.Second))
		}
	}
	require.FailNow(r.t, "the update does not end", r.reconcile().String())
}

func TestALabelThatIsMountedBySubPathGoesAheadOfTheDrain(t *testing.T) {
	r := running(t, a(`volumeMounts: [{name: info, mountPath: /app, subPath: app}]`),
		spec(`volumes: [{name: info, downwardAPI: {items: [{path: app, fieldRef: {fieldPath: "metadata.labels['app']"}}]}}]`))
	r.aim(labels("app: new"), a(image("2"))).expect(inplace.Waiting, inplace.ReasonDraining)
	require.Equal(t, list("patch/", "patch/status"), r.requests())
	require.Equal(t, "new", r.pod().Labels["app"])

	r.settle()
	require.Equal(t, time.Second, r.expect(inplace.Waiting, inplace.ReasonGracePeriod).RequeueAfter)
	require.Equal(t, "hub/app:1", r.pod().Spec.Containers[0].Image)
	r.finish()
	require.Equal(t, list("a"), r.restarted())
	require.Equal(t, "new", r.truth("a").Files["/app"])
}

func TestADefaultThatAnAlphaGateWritesIntoPodsIsNoDrift(t *testing.T) {
	r := newRig(t, fake.Options{Version: "1.37", AlphaGates: list("H2CContainerProbe")}).start(a("livenessProbe: {httpGet: {port: 80}}"))
	stored := &unstructured.Unstructured{}
	stored.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Pod"))
	require.NoError(t, r.Client().Get(r.ctx, r.key, stored))
	require.Contains(t, fmt.Sprint(stored.Object["spec"]), "protocol:HTTP1")

	r.aim(a(image("2"))).finish()
	require.Equal(t, "hub/app:2", r.truth("a").Image)
}
