package kruise_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/kruise"
	"github.com/podupdate/podupdate/internal/testing/stepped"
	"github.com/podupdate/podupdate/podadapter"
)

func revision(number int, edits ...edit) *appsv1.ControllerRevision {
	data := fmt.Appendf(nil, `{"spec":{"template":%s}}`, must(json.Marshal(template(edits...))))
	return &appsv1.ControllerRevision{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("web-", number)}, Data: runtime.RawExtension{Raw: data}}
}

func marksFor(to *appsv1.ControllerRevision) kruise.Marks {
	return kruise.Marks{Labels: map[string]string{revisionKey: to.Name, "state": "Updating"}, Annotations: map[string]string{"since": "now"}}
}

func (f *fixture) control() *kruise.Control {
	return kruise.NewControl(f.Adapter, kruise.Options{Server: &version.Info{Major: "1", Minor: "34+"}, VerticalScaling: true, EnvFromMetadata: true, Clock: f.Clock})
}

func (f *fixture) update(from, to *appsv1.ControllerRevision) inplace.Result {
	result, err := f.control().Update(f.Ctx, f.pod(), from, to, kruise.Workload{}, marksFor(to))
	require.NoError(f, err)
	return result
}

// refresh goes on for a minute, and returns the last result.
func (f *fixture) refresh(revisions ...*appsv1.ControllerRevision) (result inplace.Result) {
	for range 12 {
		var err error
		result, err = f.control().Refresh(f.Ctx, f.pod(), revisions, kruise.Workload{})
		require.NoError(f, err)
		f.Pass(5 * time.Second)
	}
	return result
}

func TestCanUpdateInPlaceFollowsKruisesGates(t *testing.T) {
	withClaims := func(r *appsv1.ControllerRevision, hash string) *appsv1.ControllerRevision {
		r.Annotations = map[string]string{"kruise.io/cloneset-volumeclaimtemplate-hash": hash}
		return r
	}
	server, claims := &version.Info{Major: "1", Minor: "34"}, kruise.Workload{RecreateOnClaimChange: true}
	tests := map[string]struct {
		from, to *appsv1.ControllerRevision
		options  kruise.Options
		workload kruise.Workload
		want     bool
	}{
		"an image":                  {from: revision(1), to: revision(2, image(0, "a:2")), want: true},
		"a revision that is gone":   {to: revision(2)},
		"a size":                    {from: revision(1), to: revision(2, limit("cpu", "2")), options: kruise.Options{Server: server, VerticalScaling: true}, want: true},
		"a size, with the gate off": {from: revision(1), to: revision(2, limit("cpu", "2")), options: kruise.Options{Server: server}},
		"a size, in doubt":          {from: revision(1), to: revision(2, limit("cpu", "2")), options: kruise.Options{VerticalScaling: true}, want: true},
		"a stale env var":           {from: revision(1), to: revision(2, annotation("config", "2")), want: true},
		"one that must not be":      {from: revision(1), to: revision(2, annotation("config", "2")), options: kruise.Options{StaleEnv: inplace.StaleEnvRecreate}},
		"other claims":              {from: withClaims(revision(1), "1"), to: withClaims(revision(2), "2"), workload: claims},
		"other claims, ignored":     {from: withClaims(revision(1), "1"), to: withClaims(revision(2), "2"), want: true},
		"claims with no hash":       {from: revision(1), to: withClaims(revision(2), "2"), workload: claims, want: true},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, tt.want, kruise.NewControl(nil, tt.options).CanUpdateInPlace(tt.from, tt.to, tt.workload))
		})
	}
}

func TestASidecarsImageGoesByTheKubeletOfItsNode(t *testing.T) {
	sidecar := func(image string) edit {
		return func(_ *metav1.ObjectMeta, spec *corev1.PodSpec) {
			spec.InitContainers = []corev1.Container{{Name: "side", Image: image, RestartPolicy: ptr.To(corev1.ContainerRestartPolicyAlways)}}
		}
	}
	from, to := revision(1, sidecar("side:1")), revision(2, sidecar("side:2"))
	for kubelet, want := range map[string]inplace.Verdict{"v1.31.4": inplace.Recreate, "v1.34.3": inplace.InPlace} {
		cluster, first := stepped.New(t, fake.Options{}), template(sidecar("side:1"), label(revisionKey, from.Name))
		pod := &corev1.Pod{ObjectMeta: first.ObjectMeta, Spec: first.Spec}
		pod.Namespace, pod.Name = podKey().Namespace, podKey().Name
		cluster.Create(pod)
		cluster.Settle()
		control := kruise.NewControl(cluster.Adapter, kruise.Options{
			Server: &version.Info{Major: "1", Minor: "34"},
			KubeletVersion: func(_ context.Context, node string) (string, error) {
				return map[string]string{cluster.Kubelet().NodeName(): kubelet}[node], nil
			},
		})
		result, err := control.Update(cluster.Ctx, cluster.Pod(podKey()), from, to, kruise.Workload{}, marksFor(to))
		require.NoError(t, err)
		require.Equal(t, want, result.Plan.Verdict, kubelet)
	}
}

func TestAnUpdateThatDiesAfterItsFirstWriteIsFinishedByItsLabel(t *testing.T) {
	f, from, to := newFixture(t, true), revision(1), revision(2, image(0, "a:2"))
	require.Equal(t, inplace.Done, f.refresh(from).Phase)
	require.NotContains(t, f.pod().Annotations, stampKey, "a pod that nobody updates is left alone")

	mend := f.failStatusWrites()
	begun := f.update(from, to)
	require.Equal(t, f.pod().ResourceVersion, begun.Pod.ResourceVersion, "Kruise has to wait until its cache shows the label")
	require.Positive(t, begun.RequeueAfter)
	_, err := f.control().Refresh(f.Ctx, f.pod(), []*appsv1.ControllerRevision{to}, kruise.Workload{})
	require.True(t, apierrors.IsServiceUnavailable(err), "%v", err)
	mend()
	pod := f.pod()
	require.Equal(t, []string{"web-2", "Updating", "now", "a:1"}, []string{pod.Labels[revisionKey], pod.Labels["state"], pod.Annotations["since"], pod.Spec.Containers[0].Image})
	require.True(t, kruise.Updating(f.pod()))
	require.True(t, kruise.NeedsRefresh(pod))

	require.Equal(t, inplace.Done, f.refresh(from, to).Phase)
	require.Equal(t, []string{"a:2"}, f.starts())
	require.False(t, kruise.Updating(f.pod()))
	require.False(t, kruise.NeedsRefresh(f.pod()))
}

func TestARollbackDuringTheDrainRestartsNothing(t *testing.T) {
	f, from, to := newFixture(t, true), revision(1), revision(2, image(0, "a:2"))
	require.Equal(t, inplace.ReasonDraining, f.update(from, to).Reason)
	f.update(to, from)
	require.Equal(t, inplace.Done, f.refresh(from, to).Phase)
	require.Empty(t, f.starts())
	require.False(t, inplace.Unavailable(f.pod()))
}

func TestAnOldViewOfAPodUndoesNothing(t *testing.T) {
	f, first, second, third := newFixture(t, true), revision(1), revision(2, image(0, "a:2")), revision(3, image(0, "a:3"))
	f.update(first, second)
	f.Settle()
	old := f.pod()
	f.update(second, third)
	before := f.pod()

	result, err := f.control().Refresh(f.Ctx, old, []*appsv1.ControllerRevision{first, second, third}, kruise.Workload{})
	require.NoError(t, err)
	require.Equal(t, inplace.Waiting, result.Phase)
	_, err = f.control().Update(f.Ctx, old, second, first, kruise.Workload{}, marksFor(first))
	require.True(t, apierrors.IsConflict(err), "%v", err)
	require.Equal(t, before, f.pod())
}

func TestAConflictFailsAnUpdateOnlyIfThePodMightNotHaveBeenChosen(t *testing.T) {
	tests := map[string]struct {
		before, meanwhile func(*fixture)
		conflict          bool
	}{
		"the daemon has reported": {func(*fixture) {}, func(f *fixture) { f.write(annotation(daemonKey, "{}")) }, false},
		"it has turned unready":   {func(*fixture) {}, (*fixture).drain, false},
		"a hook has labelled it":  {func(*fixture) {}, func(f *fixture) { f.write(label("hook", "true")) }, true},
		"it serves again":         {(*fixture).drain, func(f *fixture) { f.setGate(corev1.ConditionTrue); f.Settle() }, true},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			f, from, to := newFixture(t, true), revision(1), revision(2, image(0, "a:2"))
			tt.before(f)
			chosen := f.pod()
			tt.meanwhile(f)
			_, err := f.control().Update(f.Ctx, chosen, from, to, kruise.Workload{}, marksFor(to))
			require.Equal(t, tt.conflict, apierrors.IsConflict(err), "%v", err)
			require.Equal(t, !tt.conflict, f.pod().Labels[revisionKey] == to.Name)
		})
	}
}

func TestAPodThatCannotBeUpdatedKeepsItsLabel(t *testing.T) {
	f := newFixture(t, true)
	noLimits := func(_ *metav1.ObjectMeta, spec *corev1.PodSpec) { spec.Containers[1].Resources.Limits = nil }
	require.Equal(t, inplace.NeedsRecreate, f.update(revision(1), revision(2, noLimits)).Phase)
	require.Equal(t, inplace.NeedsRecreate, f.update(nil, revision(2)).Phase)
	f.takeOver(newTarget(t, "web-1", inplace.TargetOptions{}, func(_ *metav1.ObjectMeta, spec *corev1.PodSpec) { spec.Hostname = "other" }))
	require.Contains(t, f.update(revision(1), revision(2)).String(), "spec.hostname", "the pod's stamp has the last word")
	for want, marks := range map[string]kruise.Marks{
		"does not name revision web-2": marksFor(revision(3)),
		"reserved prefix":              {Labels: marksFor(revision(2)).Labels, Annotations: map[string]string{progressKey: "{}"}},
	} {
		_, err := f.control().Update(f.Ctx, f.pod(), revision(1), revision(2), kruise.Workload{}, marks)
		require.ErrorContains(t, err, want)
	}
	require.Equal(t, "web-1", f.pod().Labels[revisionKey])
}

func TestWhatKruiseBeganIsReportedAndFinished(t *testing.T) {
	const written = `"lastContainerStatuses":{"a":{"imageID":"OLD"}},"containerBatchesRecord":[{"timestamp":"NOW","containers":["a"]}]`
	inGrace := annotation(graceKey, `{"revision":"web-2","graceSeconds":10,"containerImages":{"a":"a:2"}}`)
	second := revision(2, image(0, "a:2"))
	tests := map[string]struct {
		fields    string
		edit      edit
		revisions []*appsv1.ControllerRevision
		phase     inplace.Phase
		starts    []string
	}{
		"a restart":                          {written, image(0, "a:2"), []*appsv1.ControllerRevision{second}, inplace.Done, []string{"a:2"}},
		"a grace period":                     {`"updateImages":true`, inGrace, []*appsv1.ControllerRevision{second}, inplace.Done, []string{"a:2"}},
		"a restart, with no revision":        {written, image(0, "a:2"), nil, inplace.Done, []string{"a:2"}},
		"the same content, with no revision": {written, image(0, "a:alias"), nil, inplace.Done, []string{"a:alias"}},
		"a grace period, with no revision":   {`"updateImages":true`, inGrace, nil, inplace.Waiting, nil},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, true)
			f.drain()
			f.begin(tt.fields, tt.edit)
			require.True(t, kruise.Updating(f.pod()))
			require.Equal(t, tt.phase, f.refresh(tt.revisions...).Phase)
			require.Equal(t, tt.phase != inplace.Done, kruise.Updating(f.pod()))
			require.Equal(t, tt.starts, f.starts())
			require.True(t, condition.IsTrue(f.pod(), corev1.PodReady))
			if tt.phase != inplace.Done {
				require.Equal(t, inplace.Done, f.refresh(second).Phase, "once the revision is back")
				require.Equal(t, []string{"a:2"}, f.starts())
			}
		})
	}
	t.Run("one that it has finished", func(t *testing.T) {
		f := newFixture(t, true)
		f.drain()
		f.begin(written, image(0, "a:2"))
		f.Settle()
		f.setGate(corev1.ConditionTrue)
		require.False(t, kruise.Updating(f.pod()))
		require.True(t, kruise.NeedsRefresh(f.pod()))
		f.refresh(second)
		require.False(t, kruise.NeedsRefresh(f.pod()))
		require.Equal(t, []string{"a:2"}, f.starts())
	})
}

func BenchmarkRefreshOfASettledPod(b *testing.B) {
	pod := readPod(annotation(progressKey, `{"version":1,"state":"Done","containers":{"a":{"planned":1,"updated":true}}}`))
	pod.Status.Conditions[0].Status = corev1.ConditionTrue
	control := kruise.NewControl(podadapter.NewRuntime(nil), kruise.Options{})
	for range b.N {
		if result, err := control.Refresh(context.Background(), pod, nil, kruise.Workload{}); err != nil || result.Phase != inplace.Done {
			b.Fatal(result, err)
		}
	}
}

func (f *fixture) failStatusWrites() (mend func()) {
	return f.Intercept(func(request fake.Request) error {
		if request.Subresource == "status" {
			return apierrors.NewServiceUnavailable("down")
		}
		return nil
	})
}
