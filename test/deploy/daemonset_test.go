//go:build linux

package deploy

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/rig"
)

const plainDaemonSet = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec: {containers: [{name: app, image: %q}]}
`

func TestADaemonSetGetsItsGateFromThePoliciesAndRollsInPlace(t *testing.T) {
	s := newStage(t)
	if s.Minor < 36 {
		t.Skip("this version has no mutating policies")
	}
	s.install()
	s.stopController()
	s.create(fmt.Sprintf(plainDaemonSet, cluster.Image("v1")))
	s.kubectl("rollout status --timeout=2m daemonset/agent")
	require.Empty(t, s.pods()[0].Spec.ReadinessGates)

	t.Log("with no controller, a new pod has the gate and turns Ready")
	s.kubectl(`patch daemonset/agent -p {"spec":{"updateStrategy":{"type":"OnDelete","rollingUpdate":null}}}`)
	s.kubectl("annotate daemonset/agent podupdate.io/in-place=true")
	var before *corev1.Pod
	s.Eventually("a Ready pod with the gate", func() bool {
		pods := s.pods()
		if len(pods) != 1 || !condition.IsTrue(&pods[0], corev1.ContainersReady) {
			return false
		}
		if before = &pods[0]; condition.Get(before, inplace.DefaultGate) == nil {
			// No status tells when the server has taken in a policy or the annotation, so a successor can come too early as well.
			s.kubectl("delete pod/" + before.Name)
			return false
		}
		return rig.IsReady(before)
	})
	require.Equal(t, []corev1.PodReadinessGate{{ConditionType: inplace.DefaultGate}}, before.Spec.ReadinessGates)

	t.Log("an image goes in place, behind the closed gate")
	s.startController()
	versions, err := s.Pods.Watch(s.Ctx, metav1.ListOptions{ResourceVersion: s.rolledOut("daemonset/agent").ResourceVersion})
	require.NoError(t, err)
	defer versions.Stop()
	s.kubectl("set image daemonset/agent app=" + cluster.Image("v2"))
	changed := before
	for changed.Spec.Containers[0].Image != cluster.Image("v2") {
		version := <-versions.ResultChan()
		require.IsType(t, changed, version.Object)
		changed = version.Object.(*corev1.Pod)
	}
	assert.False(t, rig.IsReady(changed), "Ready as its image changes")
	s.assertInPlace(before, s.rolledOut("daemonset/agent"), "v2", 1)

	t.Log("Kubernetes takes the set back, and finds the pod up to date")
	s.kubectl("annotate daemonset/agent podupdate.io/in-place-")
	s.kubectl(`patch daemonset/agent -p {"spec":{"updateStrategy":{"type":"RollingUpdate"}}}`)
	s.kubectl("rollout status --timeout=2m daemonset/agent")
	s.assertInPlace(before, &s.pods()[0], "v2", 1)
}
