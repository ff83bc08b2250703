//go:build linux

package deploy

import (
	"encoding/json"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/workload"
	"github.com/podupdate/podupdate/test/internal/operator"
	"github.com/podupdate/podupdate/test/internal/rig"
)

const controller = "-n " + system + " deployment/podupdate-workload"

// The steps build on each other, as in the life of one release.
func TestOneAnnotationIsTheWholeAdoptionAndTheWayBack(t *testing.T) {
	s := newStage(t)
	if s.Minor < 36 {
		t.Skip("this version has no mutating policies")
	}
	v := values{tag: "v1", setting: "one", cpu: 200}
	s.run("helm", s.helmArgs(v)...)
	t.Cleanup(func() { s.run("helm", "uninstall", "web", "-n", s.Namespace) })
	s.install()

	t.Log("the annotation restarts nothing")
	uids := s.uids()
	s.kubectl("annotate statefulset/web " + workload.InPlaceAnnotation + "=True")
	s.kubectl("wait statefulset/web --for=condition=RolledOut")
	t.Log("a pod with no gate stays, unless it has to restart")
	v.cpu = 300
	s.upgrade(v)
	require.Equal(t, uids, s.uids())
	require.Equal(t, "0 0", s.kubectl("get pods -o jsonpath={.items[*].status.containerStatuses[0].restartCount}"))
	v.setting = "two"
	s.upgrade(v)
	require.NotSubset(t, uids, s.uids()[:1])

	t.Log("an image, a checksum and a resize go in place")
	uids, v.tag = s.uids(), "v2"
	s.upgrade(v)
	v.setting = "three"
	s.upgrade(v)
	// A resize is over too soon for a look to tell, unless the kubelet is late.
	s.node.SignalKubelet(t, syscall.SIGSTOP)
	time.AfterFunc(4*time.Second, func() { s.node.SignalKubelet(t, syscall.SIGCONT) })
	v.cpu = 400
	s.upgrade(v)

	t.Log("a bad tag fails, and the rollback fixes the pod")
	out, err := s.try("helm", s.helmArgs(values{"missing", v.setting, v.cpu}, "--timeout=20s", "--rollback-on-failure")...)
	require.Error(t, err, out)
	// Helm gives up on the rollback too if the kubelet shows a back-off at that moment.
	t.Log(out)
	s.kubectl("rollout status statefulset/web")
	s.assertServes(v, "kubectl")
	require.Equal(t, uids, s.uids())

	s.checkMetrics()
	s.checkHandover()
	s.checkWithoutController()

	t.Log("without the annotation, Kubernetes finishes a rollout")
	v.tag = "v3"
	s.run("helm", append(s.helmArgs(v), "--wait=hookOnly", "--force-conflicts")...)
	s.Eventually("a drain", func() bool {
		return slices.ContainsFunc(s.pods(), func(pod corev1.Pod) bool { return inplace.Unavailable(&pod) })
	})
	s.kubectl("annotate statefulset/web " + workload.InPlaceAnnotation + "-")
	s.kubectl("rollout status statefulset/web")
	s.assertServes(v, "kubectl")
}

// install leaves the roles for other suites, as a namespace is slow to go.
func (s *stage) install() {
	s.loadController()
	manifests := source + "/deploy"
	if s.Minor < 36 {
		s.run("kubectl", "apply", "-f", manifests+"/policies/keep.yaml")
		manifests += "/controller"
	}
	assert.NotContains(s, s.run("kubectl", "apply", "-k", manifests), "PodSecurity")
	s.Cleanup(func() {
		if s.Failed() {
			s.Log(s.kubectl("-n " + system + " logs --tail=40 --prefix -l app.kubernetes.io/name=podupdate-workload"))
			s.Log(s.kubectl("events"))
		}
		// No leader may be left to serve the next test.
		s.kubectl("delete --cascade=foreground " + controller)
		operator.Suspend(s, s.Cluster)
	})
	s.kubectl("rollout status --timeout=2m " + controller)
}

// leader returns the pod that has the lease, or nothing.
func (s *stage) leader() string {
	lease, err := s.Clientset.CoordinationV1().Leases(system).Get(s.Ctx, "podupdate-workload", metav1.GetOptions{})
	require.NoError(s, err)
	pod, _, _ := strings.Cut(ptr.Deref(lease.Spec.HolderIdentity, ""), "_")
	return pod
}

func (s *stage) checkMetrics() {
	assert.Contains(s, s.kubectl("-n "+system+" logs "+s.leader()), "Draining")
	address := "http://" + s.kubectl("-n "+system+" get pod -o jsonpath={.status.podIP} "+s.leader()) + ":8080/metrics"
	// kubectl can see the last pod turn Ready before the controller does.
	assert.EventuallyWithT(s, func(t *assert.CollectT) {
		ours := slices.DeleteFunc(strings.Split(s.get(address), "\n"), func(line string) bool {
			return !strings.HasPrefix(line, "podupdate_") || strings.Contains(line, "_bucket")
		})
		assert.Subset(t, ours, []string{
			`podupdate_pods{kind="StatefulSet",phase="Done",reason="",set="` + s.Namespace + `/web"} 2`,
			`podupdate_evictions_total{reason="NoGate"} 2`, "podupdate_restarts_total 5", "podupdate_out_of_service_seconds_count 5",
		})
	}, 15*time.Second, 200*time.Millisecond)
}

// checkHandover requires that the lease is given up, and not left to expire.
func (s *stage) checkHandover() {
	versions, err := s.Clientset.CoordinationV1().Leases(system).Watch(s.Ctx, metav1.ListOptions{})
	require.NoError(s, err)
	defer versions.Stop()
	old, start := s.leader(), time.Now()
	require.NoError(s, s.Clientset.CoreV1().Pods(system).Delete(s.Ctx, old, metav1.DeleteOptions{}))
	s.Eventually("another leader", func() bool { leader := s.leader(); return leader != "" && leader != old })
	s.Logf("the handover of the lease took %v", time.Since(start))
	for version := range versions.ResultChan() {
		text, err := json.Marshal(version.Object)
		require.NoError(s, err)
		if !strings.Contains(string(text), old) {
			assert.Contains(s, string(text), `"holderIdentity":""`)
			return
		}
	}
	s.Error("the watch of the lease has ended")
}

func (s *stage) stopController() {
	s.kubectl("scale --replicas=0 " + controller)
	s.kubectl("-n " + system + " wait --for=delete pods --all --timeout=1m")
}

func (s *stage) startController() {
	s.kubectl("scale --replicas=1 " + controller)
	s.kubectl("rollout status --timeout=2m " + controller)
}

func (s *stage) checkWithoutController() {
	s.stopController()
	awaitReady := func(n int) {
		s.Eventually("ready pods", func() bool {
			pods := s.pods()
			return len(pods) == n && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !rig.IsReady(&pod) || len(pod.Spec.ReadinessGates) == 0 })
		})
	}
	s.kubectl("delete pod/web-0")
	awaitReady(2)
	s.kubectl("scale statefulset/web --replicas=3")
	awaitReady(3)
	s.kubectl("scale statefulset/web --replicas=2")
	awaitReady(2)
	s.startController()
}
