// Package templates_test shows, on a real kubelet, what a running pod keeps of the values that it
// read once, and that plans say so.
package templates_test

import (
	"encoding/json"
	"flag"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/rig"
)

// The tests mostly wait for the kubelet, so by default they all run at once, on however few cores.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// A stage is one Ready pod, with the template that was last asked for.
type stage struct {
	*testing.T
	*rig.Rig
	pod      *corev1.Pod
	template []byte
	options  inplace.TargetOptions
}

func app(fields string) string { return "spec: {containers: [{name: app, " + fields + "}]}" }
func image(tag string) string  { return `image: "` + cluster.Image(tag) + `"` }
func pulled(tag string) string { return `image: "` + cluster.PullImage(tag) + `"` }

// start runs the test in parallel, on 1.minor or later. The patches are strategic merge patches, in
// YAML, of a template with the one container app.
func start(t *testing.T, minor int, patches ...string) *stage {
	t.Parallel()
	s := newStage(t, minor)
	s.pod = s.Start("pod", s.edit(patches...), true)
	return s
}

// newStage has no pod yet.
func newStage(t *testing.T, minor int) *stage {
	s := &stage{T: t, Rig: rig.New(t), template: []byte("{}"), options: inplace.TargetOptions{SettlePeriod: time.Second}}
	if s.Minor < minor {
		t.Skipf("this needs Kubernetes 1.%d", minor)
	}
	s.edit("metadata: {labels: {tier: one}}", "spec: {terminationGracePeriodSeconds: 2}", app(image("v1")))
	return s
}

func (s *stage) edit(patches ...string) *corev1.PodTemplateSpec {
	for _, patch := range patches {
		data, err := yaml.YAMLToJSON([]byte(patch))
		require.NoError(s, err)
		s.template, err = strategicpatch.StrategicMergePatch(s.template, data, corev1.PodTemplateSpec{})
		require.NoError(s, err)
	}
	template := &corev1.PodTemplateSpec{}
	require.NoError(s, json.Unmarshal(s.template, template))
	return template
}

func (s *stage) plan(patches ...string) inplace.Plan {
	plan, err := s.Updater.Plan(s.Ctx, s.Read(s.pod), s.Target(s.edit(patches...), s.options))
	require.NoError(s, err)
	return plan
}

// refuses checks that the patches need a new pod, for the reason.
func (s *stage) refuses(reason inplace.Reason, patches ...string) {
	s.Helper()
	result := s.Reconcile(s.pod, s.Target(s.edit(patches...), s.options))
	require.Equal(s, inplace.NeedsRecreate, result.Phase, result.String())
	require.Equal(s, reason, result.Reason)
}

// update makes the change in place, and returns the codes of its plan's notes.
func (s *stage) update(patches ...string) (notes []inplace.Reason) {
	s.Helper()
	for _, note := range s.plan(patches...).Notes {
		notes = append(notes, note.Code)
	}
	result := s.Update(s.pod, s.Target(s.edit(), s.options))
	require.Equal(s, inplace.Done, result.Phase, result.String())
	s.pod = s.WaitForPod(s, s.pod, "Ready", rig.IsReady)
	return notes
}

func (s *stage) restarts() int { return int(podview.StatusOf(s.Read(s.pod), "app").RestartCount) }

func (s *stage) sh(script string) string { return s.Exec(s, s.pod, "app", "sh", "-c", script) }

// env reads what the container's first process was started with.
func (s *stage) env(name string) string {
	_, rest, _ := strings.Cut(s.sh("cat /proc/1/environ"), name+"=")
	value, _, _ := strings.Cut(rest, "\x00")
	return value
}
