package update

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/test/internal/cluster"
)

func daemonSet(name string, template *corev1.PodTemplateSpec) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "DaemonSet"}, ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: *template},
	}
}

func labelled(labels map[string]string) edit {
	return func(t *corev1.PodTemplateSpec) { t.Labels = labels }
}

func bundle[T any](t *testing.T, objects ...T) (text string) {
	for _, object := range objects {
		data, err := yaml.Marshal(object)
		require.NoError(t, err)
		text += "---\n" + string(data)
	}
	return text
}

// pipe gives the program the new bundle on standard input.
func (s *stage) pipe(code int, to string, flags ...string) string {
	s.t.Helper()
	cmd := exec.CommandContext(s.ctx, s.program, append(flags, "--to", "-", "--pod", s.name, "-n", s.namespace, "--kubeconfig", s.kubeconfig)...)
	cmd.Stdin = strings.NewReader(to)
	return s.run(cmd, code)
}

func (s *stage) saved(text string) string {
	path := filepath.Join(s.t.TempDir(), "old.yaml")
	require.NoError(s.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func pickedBySelector(s *stage) {
	ours, theirs := labelled(map[string]string{"app": "ours"}), labelled(map[string]string{"app": "theirs"})
	s.create(ours)
	s.update(0, nil, tag("app", "v2"))
	s.expectRestarts("app")

	other := daemonSet("other", newTemplate(theirs, tag("app", "v1")))
	own, twin := daemonSet("own", newTemplate(ours, tag("app", "v3"))), daemonSet("twin", newTemplate(ours))
	require.Contains(s.t, s.pipe(2, bundle(s.t, other, own, twin)), "2 workloads match")
	require.Contains(s.t, s.pipe(2, bundle(s.t, other, daemonSet("more", newTemplate(theirs)))), "no workload owns or selects")
	s.expectRestarts()
	s.pipe(0, bundle(s.t, other, own))
	s.expectContent("app", "v3")
	s.expectRestarts("app")
}

// The fake has no workload controllers.
func TestAControllersPodIsUpdatedFromABundleAndNeverOrphaned(t *testing.T) {
	cluster.Connect(t)
	s := newStage(t, realNode(t), build(t))
	both, one := map[string]string{"app": "a", "tier": "b"}, map[string]string{"app": "a"}
	ungated := func(t *corev1.PodTemplateSpec) { t.Spec.ReadinessGates = nil }
	sets := func(labels map[string]string, version string) string {
		template := newTemplate(labelled(labels), tag("app", version), ungated)
		return bundle(t, daemonSet("twin", template), daemonSet("own", template))
	}
	own := daemonSet("own", newTemplate(labelled(both), ungated))
	_, err := s.clients.AppsV1().DaemonSets(s.namespace).Create(s.ctx, own, metav1.CreateOptions{})
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		all, err := s.pods.List(s.ctx, metav1.ListOptions{})
		if err != nil || len(all.Items) == 0 {
			return false
		}
		s.name = all.Items[0].Name
		return condition.IsTrue(&all.Items[0], corev1.PodReady)
	}, 2*time.Minute, 100*time.Millisecond)

	pod := s.pod()
	pod.APIVersion, pod.Kind = "v1", "Pod"
	offline := exec.CommandContext(s.ctx, s.program, "--from", s.saved(bundle(t, pod)), "--to", s.saved(sets(both, "v1")))
	require.Equal(t, "UpToDate\n", s.run(offline, 0))

	require.Contains(t, s.pipe(2, sets(both, "v2")), "no stamp")
	s.pipe(0, sets(both, "v2"), "--from", s.saved(sets(both, "v1")))
	s.expectContent("app", "v2")

	// The pod matches the narrower selector too, so only the cluster can tell that it changed.
	require.Contains(t, s.pipe(2, sets(one, "v3")), "spec.selector changes")
	require.Contains(t, s.pipe(2, sets(map[string]string{"app": "c"}, "v3")), "would be orphaned")
	s.expectContent("app", "v2")
	s.pipe(0, sets(both, "v3"))
	s.expectContent("app", "v3")
	require.Equal(t, pod.UID, s.pod().UID)
	require.Equal(t, pod.OwnerReferences, s.pod().OwnerReferences)
}
