package fake_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/fake"
)

// These pin the wording of each refusal. test/contract holds the rules against real servers.

func podWith(fields string) string { return `{` + fields + `, ` + plain[1:] }

func TestABadPodIsRefusedWithItsCause(t *testing.T) {
	required := func(terms string) string {
		return podWith(`affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [` + terms + `]}}}`)
	}
	w := newWorld(t, fake.Options{})
	for _, test := range []struct{ spec, want string }{
		{`{containers: []}`, "spec.containers: Required"},
		{`{containers: [{image: a}]}`, "name: Required"},
		{`{containers: [{name: A, image: a}]}`, "RFC 1123"},
		{`{containers: [{name: a}]}`, "image: Required"},
		{`{containers: [{name: a, image: " a"}]}`, "whitespace"},
		{podWith(`initContainers: [{name: app, image: a}]`), "Duplicate"},
		{podWith(`restartPolicy: Often`), "Unsupported"},
		{podWith(`activeDeadlineSeconds: 0`), "between 1 and"},
		{podWith(`schedulingGates: [{name: a}, {name: a}]`), "Duplicate"},
		{podWith(`tolerations: [{value: a}]`), "must be Exists"},
		{podWith(`tolerations: [{key: a, tolerationSeconds: 1}]`), "must be 'NoExecute'"},
		{podWith(`tolerations: [{operator: Exists, value: a}]`), "must be empty"},
		{podWith(`tolerations: [{key: a, operator: Like}]`), "Unsupported"},
		{app(`volumeMounts: [{name: a, mountPath: /a}]`), "Not found"},
		{app(`resources: {claims: [{name: a}]}`), "Not found"},
		{app(`resources: {limits: {gpu: 1}}`), "standard resource"},
		{app(`resources: {requests: {cpu: -1}}`), "greater than or equal to 0"},
		{app(`resources: {requests: {a/gpu: 1}}`), "Limit must be set"},
		{app(`resources: {requests: {a/gpu: 1}, limits: {a/gpu: 2}}`), "equal to a/gpu limit"},
		{app(`resources: {requests: {cpu: 2}, limits: {cpu: 1}}`), "less than or equal to cpu limit"},
		{app(`resizePolicy: [{resourceName: cpu}, {resourceName: cpu}]`), "Duplicate"},
		{required(``), "at least one"},
		{required(`{matchExpressions: [{key: a, operator: Exists, values: [a]}]}`), "for 1 values"},
		{required(`{matchExpressions: [{key: a, operator: Gt}, {key: a, operator: Like}]}`), "for 0 values"},
		{required(`{matchFields: [{key: a, operator: In, values: [a]}]}`), "must match metadata.name"},
		{podWith(`affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 0}]}}`), "range 1-100"},
	} {
		assert.ErrorContains(t, w.tryCreate("p", test.spec), test.want, test.spec)
	}
}

func TestABadChangeIsRefusedWithItsCause(t *testing.T) {
	const sized = `resources: {requests: {cpu: 1, memory: 1Gi}, limits: {memory: 2Gi}}`
	toApp := func(fields string) string { return `spec: {containers: [{name: app, ` + fields + `}]}` }
	grow, deadline := toApp(`resources: {requests: {cpu: 2}}`), podWith(`activeDeadlineSeconds: 5`)
	tests := []struct{ version, spec, subresource, patch, want string }{
		{"1.34", deadline, "", `spec: {activeDeadlineSeconds: 6}`, "less than or equal to previous"},
		{"1.34", deadline, "", `spec: {activeDeadlineSeconds: null}`, "to nil value"},
		{"1.34", deadline, "", `spec: {activeDeadlineSeconds: -1}`, "between 0 and"},
		{"1.34", plain, "", `spec: {schedulingGates: [{name: a}]}`, "only deletion"},
		{"1.34", podWith(`tolerations: [{key: a}]`), "", `spec: {tolerations: null}`, "existing toleration"},
		{"1.34", plain, "", `metadata: {annotations: {kubernetes.io/config.mirror: a}}`, "mirror pod annotation"},
		{"1.34", plain, "", `metadata: {annotations: {container.apparmor.security.beta.kubernetes.io/app: a}}`, "AppArmor"},
		{"1.34", plain, "status", `status: {qosClass: Guaranteed}`, "immutable"},
		{"1.31", plain, "", grow, "QoS is immutable"},
		{"1.34", plain, "resize", grow, "QOS Class may not change"},
		{"1.34", app(sized), "resize", `spec: {containers: [{name: more, image: a}]}`, "may not be added"},
		{"1.34", app(sized), "resize", toApp(`resources: {requests: {cpu: null}}`), "requests cannot be removed"},
		{"1.34", app(sized), "resize", toApp(`resources: {limits: null}`), "limits cannot be removed"},
		{"1.33", app(sized), "resize", toApp(`resources: {limits: {memory: 1Gi}}`), "cannot be decreased"},
		{"1.33", app(oneCPU), "resize", toApp(`resources: {limits: {memory: 1Gi}}`), "cannot be added"},
		{"1.34", podWith(`os: {name: windows}`), "resize", grow, "windows pods"},
		{"1.34", podWith(`resources: {limits: {cpu: 4}}`), "resize", grow, "pod-level resources"},
	}
	for _, test := range tests {
		p := newWorld(t, fake.Options{Version: test.version, ResizeGate: ptr.To(true)}).create("p", test.spec)
		assert.ErrorContains(t, p.tryPatch(test.patch, strings.Fields(test.subresource)...), test.want, test.patch)
	}
}

func TestANewPodGetsDefaultsInItsNestedFields(t *testing.T) {
	p := newWorld(t, fake.Options{}).create("p", `{hostNetwork: true, volumes: [{name: a, hostPath: {path: /a}}, {name: b, secret: {secretName: b}}], `+
		app(`ports: [{containerPort: 80}], lifecycle: {preStop: {httpGet: {port: 80}}}`)[1:])
	spec := p.get().Spec
	assert.EqualValues(t, 80, spec.Containers[0].Ports[0].HostPort)
	assert.Equal(t, "/", spec.Containers[0].Lifecycle.PreStop.HTTPGet.Path)
	assert.NotNil(t, spec.Volumes[0].HostPath.Type)
	assert.EqualValues(t, 0o644, *spec.Volumes[1].Secret.DefaultMode)
}

func TestLabelKeysAreMergedIntoSelectorsAtCreation(t *testing.T) {
	w := newWorld(t, fake.Options{})
	w.Admit(func(a fake.Admission) error {
		a.Pod.Labels = map[string]string{"revision": "7"}
		return nil
	})
	const term = `{topologyKey: a, labelSelector: {}, matchLabelKeys: [revision]}`
	spec := w.create("p", podWith(`topologySpreadConstraints: [`+term+`],
affinity: {podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: `+term+`}]}}`)).get().Spec
	assert.Equal(t, "revision in (7)", metav1.FormatLabelSelector(spec.TopologySpreadConstraints[0].LabelSelector))
	assert.Equal(t, "revision in (7)", metav1.FormatLabelSelector(spec.Affinity.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution[0].PodAffinityTerm.LabelSelector))
}
