package prepull_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/prepull"
)

// pullsOf takes a pod from one template to another. It returns the notes of the plan, and the images
// that were pulled ahead.
func (f *fixture) pullsOf(from, to string, options inplace.TargetOptions) (notes []inplace.Reason, images []string) {
	target := func(text string, options inplace.TargetOptions) *inplace.Target {
		data, err := yaml.YAMLToJSON([]byte(text))
		require.NoError(f, err)
		target, err := inplace.NewTargetFromJSON(data, options)
		require.NoError(f, err)
		return target
	}
	pod := &corev1.Pod{}
	require.NoError(f, yaml.Unmarshal([]byte(from), pod))
	pod.Namespace, pod.Name, pod.Labels = "default", "web", map[string]string{"app": "web"}
	pod, err := target(from, inplace.TargetOptions{}).Stamp(pod)
	require.NoError(f, err)
	f.Create(pod)
	f.Settle()
	f.admit(func(pulling *corev1.Pod) {
		for _, c := range pulling.Spec.Containers {
			images = append(images, c.Image+" "+string(c.ImagePullPolicy))
		}
	})

	options.PrePull = true
	updater, key := f.NewUpdater(inplace.Options{Cluster: f.Capabilities(), Puller: f.puller}), client.ObjectKeyFromObject(pod)
	var result inplace.Result
	for pass := 0; result.Phase != inplace.Done; pass++ {
		require.Less(f, pass, 20, result.String())
		result, err = updater.Reconcile(f.Ctx, f.Pod(key), target(to, options))
		require.NoError(f, err)
		for i := 0; pass == 0 && i < len(result.Plan.Notes); i++ {
			notes = append(notes, result.Plan.Notes[i].Code)
		}
		f.Pass(time.Second)
	}
	require.EqualValues(f, 1, f.Pod(key).Status.ContainerStatuses[0].RestartCount)
	require.Empty(f, f.pulling())
	return notes, images
}

func TestARestartByDigestIsPulledAheadOnlyUnderAlways(t *testing.T) {
	for policy, want := range map[string]string{"Always": `^app:1@sha256:\w+ Always$`, "IfNotPresent": ""} {
		f := newFixture(t, nil)
		template := `spec: {containers: [{name: app, image: "app:1", imagePullPolicy: ` + policy + `}]}`
		notes, images := f.pullsOf(template, template, inplace.TargetOptions{Restart: inplace.Restart{ID: "1", Containers: []string{"app"}}})
		require.Empty(t, notes)
		if want == "" {
			require.Empty(t, images)
		} else {
			require.Len(t, images, 1)
			require.Regexp(t, want, images[0])
		}
	}
}

func TestImageVolumesThatARestartPullsArePulledAhead(t *testing.T) {
	template := func(tag, cpu string) string {
		return `spec:
  volumes:
  - {name: model, image: {reference: "model:latest"}}
  - {name: kept, image: {reference: "kept:1"}}
  - {name: others, image: {reference: "others:1", pullPolicy: Always}}
  containers:
  - {name: app, image: "app:` + tag + `", volumeMounts: [{name: model, mountPath: /model}, {name: kept, mountPath: /kept}],
     resources: {requests: {cpu: ` + cpu + `}}, resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}]}
  - {name: log, image: "log:1", volumeMounts: [{name: others, mountPath: /others}]}`
	}
	for name, c := range map[string]struct {
		to   string
		want []string
	}{
		"new image":         {to: template("2", "10m"), want: []string{"app:2 IfNotPresent", "model:latest Always"}},
		"restarting resize": {to: template("1", "20m"), want: []string{"model:latest Always"}},
	} {
		t.Run(name, func(t *testing.T) {
			// An earlier server drops image volumes by default.
			f := newFixtureOn(t, "1.35", nil)
			notes, images := f.pullsOf(template("1", "10m"), c.to, inplace.TargetOptions{})
			require.Equal(t, []inplace.Reason{inplace.NoteImageVolumePulledAgain}, notes)
			require.Equal(t, c.want, images)
		})
	}
}

func TestAnImageVolumeCanBePulledWithNoUpdater(t *testing.T) {
	f := newFixture(t, nil)
	status, err := f.puller.Pull(f.Ctx, f.workload("web"), nil, map[string]string{"model": "model:1"})
	require.NoError(t, err)
	require.Equal(t, inplace.Waiting, status.Phase)
	require.Len(t, f.only().Spec.Containers, 1)
	require.Equal(t, "model:1", f.only().Spec.Containers[0].Image)
	require.Equal(t, corev1.PullAlways, f.only().Spec.Containers[0].ImagePullPolicy)
}

func TestTheSecurityContextCanBeReplaced(t *testing.T) {
	for _, context := range []*corev1.PodSecurityContext{{}, {RunAsUser: ptr.To[int64](1000680000)}} {
		f := newFixture(t, nil)
		f.use(prepull.Options{SecurityContext: context})
		f.pull(f.workload("web"), "app:2")
		require.Equal(t, context, f.only().Spec.SecurityContext)
	}
}
