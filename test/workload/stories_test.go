//go:build linux

package workload

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/operator"
)

type namedStory struct {
	name string
	story
}

// stories has the longest first.
func stories() []namedStory {
	const (
		ordered  = `spec: {podManagementPolicy: OrderedReady}`
		hasty    = `metadata: {annotations: {podupdate.io/deadline: 10s}}`
		two      = `metadata: {annotations: {podupdate.io/max-unavailable: "2"}}`
		half     = `metadata: {annotations: {podupdate.io/max-unavailable: 50%}}`
		quarter  = `metadata: {annotations: {podupdate.io/max-unavailable: 25%}}`
		realNode = `spec: {template: {spec: {nodeSelector: {kubernetes.io/hostname: node}}}}`
		noNode   = `spec: {template: {spec: {nodeSelector: {pool: none}, tolerations: [{operator: Exists}], containers: [{name: app, resources: null}]}}}`
		fragile  = `spec: {template: {spec: {containers: [{name: app, command: [sh, -c, ` +
			`"trap 'exit 0' TERM; until [ -e /journal/broken-$(cat /version) ]; do sleep 1 & wait; done; exit 1"]}]}}}`
	)
	midDrain := func(mishap func(*side)) story {
		return story{replicas: 1, act: func(s *side) {
			s.setImage(cluster.Image("v2"))
			s.awaitDown(1)
			mishap(s)
			s.servesAgain()
		}}
	}
	return []namedStory{
		{"a dead node", story{kind: "DaemonSet", replicas: 12, patches: []string{noNode, quarter, hasty}, prepare: twelveNodes, act: deadNode, floor: 9, twinEnds: true}},
		{"one more claim template", story{replicas: 3, patches: []string{ordered}, act: oneMoreClaim, floor: 2}},
		{"a bad tag and then one replica", story{replicas: 3, patches: []string{ordered, two}, act: badTagThenScaleDown, floor: 1, twinEnds: true}},
		{"two sets share a budget", story{replicas: 2, prepare: secondSet, act: sharedBudget, floor: 2, twinEnds: true}},
		{"pods crash under a budget", story{replicas: 2, patches: []string{fragile}, act: crashUnderBudget}},
		{"half of three", story{replicas: 3, patches: []string{half}, act: halfOfThree, floor: 2, twinEnds: true}},
		{"a budget of zero", story{replicas: 1, patches: []string{hasty}, act: neverAllows("maxUnavailable: 0", "it needs 1 healthy pods"), twinEnds: true}},
		{"a budget that fails on a DaemonSet", story{
			kind: "DaemonSet", replicas: 1, patches: []string{hasty, realNode}, act: neverAllows("maxUnavailable: 1", "SyncFailed"), twinEnds: true,
		}},
		{"an infeasible size and no successor", story{replicas: 2, patches: []string{hasty}, act: noSuccessor, floor: 1}},
		{"admission changes the claims", story{replicas: 1, act: admissionChangesClaims}},
		{"the pod patch keeps failing", story{replicas: 1, patches: []string{hasty}, act: patchKeepsFailing, twinEnds: true}},
		{"another service name", story{replicas: 2, act: anotherService, floor: 1}},
		{"an eviction as a drain begins", story{replicas: 2, act: evictionAtDrain, floor: 1, twinEnds: true}},
		{"a restart while a pod is booked", story{replicas: 2, act: restartWhileBooked, floor: 1, twinEnds: true}},
		{"an eviction of a stale version", story{replicas: 2, act: staleEviction, floor: 1, twinEnds: true}},
		{"a webhook rewrites images", story{replicas: 2, act: rewrittenImages, floor: 1, twinEnds: true}},
		{"a pod stays terminating", story{replicas: 1, patches: []string{hasty, `spec: {template: {spec: {terminationGracePeriodSeconds: 1}}}`}, act: staysTerminating}},
		{"a role that may not book", story{replicas: 1, lacks: "poddisruptionbudgets/status", act: mayNotBook, floor: 1}},
		{"a corrupt record", story{replicas: 1, act: corruptRecord, floor: 1}},
		{"a lower memory limit", story{replicas: 2, act: lowerMemory, floor: 1, twinEnds: true}},
		{"orphaned in mid-drain", midDrain((*side).orphan)},
		{"kept by a finalizer in mid-drain", midDrain(func(s *side) {
			s.keep(s.object)
			require.NoError(s.t, s.Client.Delete(s.ctx, s.object))
		})},
		{"without revisions in mid-drain", midDrain(func(s *side) {
			require.NoError(s.t, s.Client.DeleteAllOf(s.ctx, &appsv1.ControllerRevision{}, client.InNamespace(s.namespace)))
		})},
		{"without the annotation in mid-drain", midDrain(func(s *side) { s.patchObject(s.object, `metadata: {annotations: {podupdate.io/in-place: null}}`) })},
	}
}

func oneMoreClaim(s *side) {
	s.remake(s.claimTemplate())
	s.ends(3, "v1", func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == "data" })
	})
}

func admissionChangesClaims(s *side) {
	var made atomic.Int32
	s.admit("CREATE", "pods", func(*corev1.Pod) (string, int) {
		made.Add(1)
		return `[{"op": "replace", "path": "/spec/volumes/0", "value": {"name": "data", "emptyDir": {}}}]`, 0
	})
	s.remake(s.claimTemplate())
	s.stalls("VolumeNotAClaim", "admission")
	s.servesAgain()
	time.Sleep(3 * time.Second)
	assert.LessOrEqual(s.t, made.Load(), int32(1), "new pods")
}

func anotherService(s *side) {
	s.remake(`spec: {serviceName: peers}`)
	s.ends(2, "v1", func(pod *corev1.Pod) bool {
		return strings.Contains(s.Exec(s.t, pod, "app", "cat", "/etc/hosts"), pod.Name+".peers.")
	})
}

func crashUnderBudget(s *side) {
	s.guard("minAvailable: 1")
	require.NoError(s.t, os.WriteFile(filepath.Join(s.journal, "broken-v1"), nil, 0o600))
	s.awaitDown(2)
	s.eventually("both pods to be in a crash loop", func() bool {
		return !slices.ContainsFunc(s.pods(), func(pod corev1.Pod) bool {
			return pod.Status.ContainerStatuses[0].RestartCount < 1 || condition.IsTrue(&pod, corev1.PodReady)
		})
	})
	s.began = time.Now()
	s.setImage(cluster.Image("v2"))
	s.ends(2, "v2")
}

func neverAllows(spec, cause string) func(*side) {
	return func(s *side) {
		s.guard(spec)
		s.setImage(cluster.Image("v2"))
		if s.inPlace {
			s.stalls("Held", "PodDisruptionBudget web")
			assert.True(s.t, s.told(corev1.EventTypeWarning, "Held", cause))
			_, fewest := s.observer.serving()
			assert.Equal(s.t, 1, fewest)
			s.patchObject(s.object, `metadata: {annotations: {podupdate.io/ignore-disruption-budgets: "true"}}`)
		}
		s.ends(1, "v2")
	}
}

func evictionAtDrain(s *side) {
	s.guard("maxUnavailable: 1")
	var refusal atomic.Pointer[error]
	// The eviction comes between the roller's decision and its first write.
	s.admit("UPDATE", "pods/status", func(pod *corev1.Pod) (string, int) {
		if gate := condition.Get(pod, inplace.DefaultGate); gate != nil && gate.Status != corev1.ConditionTrue && refusal.Load() == nil {
			err := s.evict("web-0")
			refusal.Store(&err)
		}
		return "", 0
	})
	s.setImage(cluster.Image("v2"))
	if s.ends(2, "v2"); s.inPlace {
		assert.True(s.t, apierrors.IsTooManyRequests(*refusal.Load()), "the eviction's answer: %v", *refusal.Load())
	}
}

// secondSet adds a set of one pod to the Service.
func secondSet(s *side) {
	s.second = s.copyOfSet(`{metadata: {name: second}, spec: {replicas: 1, selector: {matchLabels: {set: second}}, template: {metadata: {labels: {set: second}}}}}`)
	s.t.Cleanup(func() { assert.NoError(s.t, s.Client.Delete(s.ctx, s.second)) })
	s.replicas++
}

func sharedBudget(s *side) {
	s.guard("maxUnavailable: 1")
	s.patchObject(s.second, fmt.Sprintf(`spec: {template: {spec: {containers: [{name: app, image: %q}]}}}`, cluster.Image("v2")))
	s.setImage(cluster.Image("v2"))
	s.eventually("the second set", func() bool {
		pod := s.pods()[0]
		return pod.Name == "second-0" && pod.Spec.Containers[0].Image == cluster.Image("v2") && !inplace.Unavailable(&pod)
	})
	s.ends(3, "v2")
}

func restartWhileBooked(s *side) {
	s.guard("maxUnavailable: 1")
	s.setImage(cluster.Image("v2"))
	if s.awaitDown(1); s.inPlace {
		s.controller.Kill()
		s.controller.Start()
	}
	s.ends(2, "v2")
	s.eventually("room for an eviction", func() bool { return s.evict("web-0", metav1.DryRunAll) == nil })
}

func staleEviction(s *side) {
	s.guard("maxUnavailable: 1")
	var touched atomic.Bool
	s.admit("CREATE", "pods/eviction", func(evicted *corev1.Pod) (string, int) {
		if !touched.Swap(true) {
			s.patchObject(s.named(evicted.Name), `metadata: {labels: {touched: "yes"}}`)
		}
		return "", 0
	})
	s.patchContainer(fmt.Sprintf("image: %q, workingDir: /", cluster.Image("v2")))
	s.ends(2, "v2")
	assert.Equal(s.t, s.inPlace, touched.Load())
}

func mayNotBook(s *side) {
	s.guard("maxUnavailable: 1")
	s.setImage(cluster.Image("v2"))
	s.stalls("Error", `cannot patch resource "poddisruptionbudgets/status"`)
	time.Sleep(3 * time.Second)
}

func halfOfThree(s *side) {
	if !s.inPlace {
		s.patch("{updateStrategy: {rollingUpdate: {maxUnavailable: 50%}}}")
	}
	s.setImage(cluster.Image("v2"))
	s.ends(3, "v2")
}

func deadNode(s *side) {
	pods := s.pods()
	dead := pods[slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName == s.nodes[0].NodeName() })].Name
	s.nodes[0].stop()
	s.awaitDown(1)
	// The pod is to be down beforehand. The twin's controller shares its cache with that of the
	// EndpointSlices, and so knows by now. The roller has its own.
	s.stalls("PodUnavailable", dead)
	if !s.inPlace {
		s.patch("{updateStrategy: {rollingUpdate: {maxUnavailable: 25%}}}")
	}
	s.began = time.Now()
	s.setImage(cluster.Image("v2"))
	s.eventually("the eleven other nodes to run the image", func() bool {
		updated := slices.DeleteFunc(s.pods(), func(pod corev1.Pod) bool {
			return !slices.ContainsFunc(s.nodes[1:], func(node *simulatedNode) bool {
				truth, _ := node.Container(client.ObjectKeyFromObject(&pod), "app")
				return truth.Running && truth.Image == cluster.Image("v2")
			})
		})
		now, _ := s.observer.serving()
		return len(updated) == 11 && now == 11
	})
	// No kubelet acknowledges that the gate has closed.
	s.stalls("Draining", dead)
	assert.False(s.t, s.told(corev1.EventTypeNormal, "RolledOut", ""))
}

func badTagThenScaleDown(s *side) {
	s.setImage(cluster.PullImage("missing"))
	broken := map[bool]int{true: 2, false: 1}[s.inPlace]
	s.eventually("the pulls to fail", func() bool {
		return len(slices.DeleteFunc(s.pods(), func(pod corev1.Pod) bool {
			statuses := pod.Status.ContainerStatuses
			return len(statuses) == 0 || statuses[0].State.Waiting == nil || !strings.Contains(statuses[0].State.Waiting.Reason, "ImagePull")
		})) == broken
	})
	s.stalls("ImagePullFailed", "")
	s.patch(fmt.Sprintf("{replicas: 1, template: {spec: {containers: [{name: app, image: %q}]}}}", cluster.Image("v1")))
	s.ends(1, "v1")
}

func rewrittenImages(s *side) {
	s.admit("CREATE UPDATE", "pods", func(*corev1.Pod) (string, int) {
		return fmt.Sprintf(`[{"op": "replace", "path": "/spec/containers/0/image", "value": %q}]`, cluster.Image("v1-alias")), 0
	})
	before := s.uids()
	s.patch("{template: {metadata: {labels: {tier: gold}}}}")
	s.ends(2, "v1", func(pod *corev1.Pod) bool { return pod.Labels["tier"] == "gold" })
	for _, pod := range s.pods() {
		assert.NotContains(s.t, before, pod.UID, "a pod whose container restarted with no drain")
	}
}

func noSuccessor(s *side) {
	quota := s.create(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: one}, spec: {hard: {pods: 1}}}`)
	s.eventually("the quota's status", func() bool {
		var live corev1.ResourceQuota
		require.NoError(s.t, s.Client.Get(s.ctx, client.ObjectKeyFromObject(quota), &live))
		return len(live.Status.Used) > 0
	})
	s.patchContainer("resources: {requests: {cpu: 1000}, limits: {cpu: 1000}}")
	s.awaitDown(1)
	s.stalls("Creating", "1 of 2 pods exist")
	assert.Equal(s.t, "10m", s.pods()[0].Spec.Containers[0].Resources.Requests.Cpu().String())
}

func staysTerminating(s *side) {
	s.keep(s.named("web-0"))
	s.patchContainer("workingDir: /")
	s.stalls("PodTerminating", "finalizer")
}

func patchKeepsFailing(s *side) {
	var mended atomic.Bool
	s.admit("UPDATE", "pods", func(*corev1.Pod) (string, int) {
		return "", map[bool]int{false: http.StatusTooManyRequests}[mended.Load()]
	})
	s.setImage(cluster.Image("v2"))
	s.awaitDown(1)
	s.stalls("WriteDenied", "")
	s.servesAgain()
	mended.Store(true)
	s.ends(1, "v2")
}

func corruptRecord(s *side) {
	s.patchObject(s.named("web-0"), `metadata: {annotations: {podupdate.io/progress.mesh: "{"}}`)
	s.setImage(cluster.Image("v2"))
	s.stalls("Error", "podupdate.io/progress.mesh")
	time.Sleep(3 * time.Second)
}

func lowerMemory(s *side) {
	s.patchContainer("resources: {limits: {memory: 48Mi}}")
	s.ends(2, "v1", func(pod *corev1.Pod) bool { return pod.Spec.Containers[0].Resources.Limits.Memory().String() == "48Mi" })
	if s.inPlace {
		reads := slices.DeleteFunc(s.controller.TakeRequests(), func(r operator.Request) bool { return !strings.HasPrefix(r.Path, "/api/v1/nodes") })
		assert.LessOrEqual(s.t, len(reads), 1, "reads of the node")
	}
}
