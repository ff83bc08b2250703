package contract

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/fake"
)

// The planner relies on these facts, of which the fake knows only some. docs/changes.md lists them.
func TestKubeletsReadSomeValuesOnlyOnce(t *testing.T) {
	s := realServer(t)
	node := s.realNode(t)
	if node == "" || !s.resizesByDefault() {
		t.Skip("this needs a real node that resizes")
	}
	for name, scenario := range map[string]func(*testing.T, *stage, *realMachine){
		"files of a projected volume":   projectedFiles,
		"the OOM score":                 oomScore,
		"label keys of soft rules":      labelKeys,
		"the claim of a volume":         ephemeralClaim,
		"and seccomp annotations never": seccompAnnotation,
		"an exit that a rule matches":   restartRule,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newRealMachine(t, s, node)
			scenario(t, &stage{m, s, t}, m)
		})
	}
}

func projectedFiles(t *testing.T, s *stage, _ *realMachine) {
	pod := s.start(`volumes: [{name: info, projected: {sources: [{downwardAPI: {items: [
		{path: labels, fieldRef: {fieldPath: metadata.labels}}, {path: annotations, fieldRef: {fieldPath: metadata.annotations}},
		{path: limit, resourceFieldRef: {containerName: app, resource: limits.memory, divisor: 1Mi}}]}}]}}],`,
		s.image("v1", fake.Image{}), limited+`, volumeMounts: [{name: info, mountPath: /info}, {name: info, mountPath: /labels, subPath: labels},
		{name: info, mountPath: /annotations, subPath: annotations}, {name: info, mountPath: /limit, subPath: limit}]`).await(`Ready`)
	fresh := func(folder string) (files []bool) {
		for name, value := range map[string]string{"/labels": `a="new"`, "/annotations": `a="new"`, "/limit": "64"} {
			files = append(files, strings.Contains(s.file(pod.Pod, folder+name), value))
		}
		return files
	}
	pod.setLimits("memory: 64Mi").awaitLimit(corev1.ResourceMemory, "64Mi").patch(`metadata: {labels: {a: new}, annotations: {a: new}}`)
	pod.until("the whole volume to follow", func() bool { return assert.ObjectsAreEqual([]bool{true, true, true}, fresh("/info")) })
	assert.NotContains(t, fresh(""), true)
	pod.setImage(s.image("v2", fake.Image{})).await(`Ready restarts=1`)
	assert.NotContains(t, fresh(""), false)
}

func oomScore(t *testing.T, s *stage, m *realMachine) {
	pod := s.start("", s.image("v1", fake.Image{}), `resources: {requests: {cpu: 10m, memory: 16Mi}}`).await(`Ready`)
	score := func() int64 { return m.number(pod.Pod, "cat /proc/1/oom_score_adj") }
	before := score()
	pod.patch(toApp(`resources: {requests: {cpu: 20m, memory: 1Gi}}`), "resize").await(`^Running Ready restarts=0 cpu=20m`)
	assert.Equal(t, before, score())
	pod.setImage(s.image("v2", fake.Image{})).await(`Ready restarts=1`)
	assert.Less(t, score(), before)
}

func labelKeys(t *testing.T, s *stage, _ *realMachine) {
	const rule = `{topologyKey: zone, labelSelector: {}, matchLabelKeys: [a]`
	pod := s.server.createRaw(t, `{metadata: {generateName: pod-, labels: {a: old}}, spec: {schedulerName: none, containers: [{name: app, image: a}],
		affinity: {podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: `+rule+`}}]}},
		topologySpreadConstraints: [`+rule+`, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}]}}`)
	spec := s.server.mustPatch(t, pod, `metadata: {labels: {a: new}}`).Spec
	assert.Contains(t, toYAML(t, spec.Affinity), "- old")
	assert.Equal(t, s.server.minor >= 34, strings.Contains(toYAML(t, spec.TopologySpreadConstraints), "- old"))
}

func ephemeralClaim(t *testing.T, s *stage, _ *realMachine) {
	pod := s.server.create(t, `{containers: [{name: app, image: a}], volumes: [{name: a, ephemeral: {volumeClaimTemplate: {
		spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]}`)
	_, err := s.server.patch(t, pod, `spec: {volumes: [{name: a, ephemeral: {volumeClaimTemplate: {metadata: {labels: {a: b}}}}}]}`)
	assert.Equal(t, []string{"spec"}, causes(err))
}

func seccompAnnotation(t *testing.T, s *stage, m *realMachine) {
	filters := func(pod *actor) int64 {
		return m.number(pod.Pod, "busybox sed -n 's/^Seccomp_filters:\t//p' /proc/1/status")
	}
	v1 := s.image("v1", fake.Image{})
	annotated, confined := s.start("", v1, "").await(`Ready`), s.start(`securityContext: {seccompProfile: {type: RuntimeDefault}},`, v1, "")
	annotated.patch(`metadata: {annotations: {seccomp.security.alpha.kubernetes.io/pod: runtime/default}}`)
	annotated.setImage(s.image("v2", fake.Image{})).await(`Ready restarts=1`)
	assert.Less(t, filters(annotated), filters(confined.await(`Ready`)))
}

func restartRule(t *testing.T, s *stage, _ *realMachine) {
	if s.server.minor < 36 {
		t.Skip("no rule restarts all containers before 1.36")
	}
	v1 := s.image("v1", fake.Image{})
	pod := s.start("", v1, `restartPolicy: Always, restartPolicyRules: [{action: RestartAllContainers, exitCodes: {operator: In, values: [0]}}]`,
		`{name: other, image: "`+v1+`"}`).await(`Ready`)
	pod.setImage(s.image("missing", fake.Image{Unpullable: true})).until("the other container to restart", func() bool {
		return pod.Status.ContainerStatuses[1].RestartCount > 0
	})
}
