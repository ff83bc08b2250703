package hashing_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/podupdate/podupdate/hashing"
	"github.com/podupdate/podupdate/internal/newer"
)

func decode(t *testing.T, text string) ([]byte, *corev1.PodTemplateSpec) {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(t, err)
	template := &corev1.PodTemplateSpec{}
	require.NoError(t, json.Unmarshal(data, template))
	return data, template
}

// fingerprintOf checks on the way that the typed and the raw form agree.
func fingerprintOf(t *testing.T, text string) hashing.Fingerprint {
	t.Helper()
	data, template := decode(t, text)
	raw, err := hashing.TemplateJSON(data)
	require.NoError(t, err)
	typed, err := hashing.Template(template)
	require.NoError(t, err)
	require.Equal(t, raw, typed)
	return raw
}

func inContainer(fields string) string { return "spec: {containers: [{name: a, " + fields + "}]}" }
func inVolume(fields string) string    { return "spec: {volumes: [{name: v, " + fields + "}]}" }

func TestSpellingsOfOneTemplateHaveOneFingerprint(t *testing.T) {
	for name, pair := range map[string][2]string{
		"pod defaults": {"spec: {}", `spec: {dnsPolicy: ClusterFirst, restartPolicy: Always, schedulerName: default-scheduler, securityContext: {},
			terminationGracePeriodSeconds: 30, enableServiceLinks: true, serviceAccountName: default, preemptionPolicy: PreemptLowerPriority, priority: 0}`},
		"empty values":    {"{}", "{metadata: {creationTimestamp: null}, spec: {nodeSelector: {}, volumes: [], hostname: '', affinity: {nodeAffinity: {}}, hostPID: false}}"},
		"service account": {"spec: {serviceAccount: x}", "spec: {serviceAccount: x, serviceAccountName: x}"},
		"container defaults": {inContainer("ports: [{containerPort: 1}]"), inContainer(`ports: [{containerPort: 1, protocol: TCP}], resources: {},
			terminationMessagePath: /dev/termination-log, terminationMessagePolicy: File, securityContext: {procMount: Default}`)},
		"probe defaults": {inContainer("readinessProbe: {httpGet: {port: http}}"), inContainer(
			"readinessProbe: {httpGet: {port: http, path: /, scheme: HTTP}, timeoutSeconds: 1, periodSeconds: 10, successThreshold: 1, failureThreshold: 3}")},
		"env defaults": {
			inContainer("env: [{name: A, valueFrom: {fieldRef: {fieldPath: p}}}, {name: B, valueFrom: {resourceFieldRef: {resource: r}}}, {name: C, valueFrom: {resourceFieldRef: {divisor: 1}}}]"),
			inContainer("env: [{name: A, valueFrom: {fieldRef: {fieldPath: p, apiVersion: v1}}}, {name: B, valueFrom: {resourceFieldRef: {resource: r, divisor: '0'}}}, {name: C, valueFrom: {resourceFieldRef: {}}}]")},
		"mount defaults": {inContainer("volumeMounts: [{name: v}]"), inContainer("volumeMounts: [{name: v, mountPropagation: None, readOnly: false, recursiveReadOnly: Disabled}]")},
		"defaults that no server writes": {"spec: {containers: [{name: a}], topologySpreadConstraints: [{maxSkew: 1}]}", `spec: {containers: [{name: a}],
			topologySpreadConstraints: [{maxSkew: 1, nodeAffinityPolicy: Honor, nodeTaintsPolicy: Ignore}],
			securityContext: {fsGroupChangePolicy: Always, supplementalGroupsPolicy: Merge}}`},
		"resize policy": {inContainer("resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}]"),
			inContainer("resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}, {resourceName: memory, restartPolicy: RestartContainer}]")},
		"resize policy order": {inContainer("resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}, {resourceName: cpu, restartPolicy: RestartContainer}]"),
			inContainer("resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}, {resourceName: memory, restartPolicy: RestartContainer}]")},
		"host network": {"spec: {hostNetwork: true, containers: [{name: a, ports: [{containerPort: 1}]}]}",
			"spec: {hostNetwork: true, containers: [{name: a, ports: [{containerPort: 1, hostPort: 1}]}]}"},
		"implied request":  {inContainer("resources: {limits: {example.test/gpu: 1}}"), inContainer("resources: {requests: {example.test/gpu: 1000m}, limits: {example.test/gpu: '1'}}")},
		"quantities":       {inVolume("emptyDir: {sizeLimit: 1Gi}"), inVolume("emptyDir: {sizeLimit: 1073741824}")},
		"null in a map":    {"spec: {nodeSelector: {a: null}, overhead: {cpu: null}}", "spec: {nodeSelector: {a: ''}, overhead: {cpu: 0}}"},
		"no volume source": {"spec: {volumes: [{name: v}]}", inVolume("emptyDir: {}")},
		"volume defaults": {
			inVolume("secret: {}, hostPath: {}, projected: {sources: [{serviceAccountToken: {}}]}, ephemeral: {volumeClaimTemplate: {}}, iscsi: {}, rbd: {}, azureDisk: {}, scaleIO: {}"),
			inVolume(`secret: {defaultMode: 420, optional: false}, hostPath: {type: ""}, projected: {defaultMode: 420, sources: [{serviceAccountToken: {expirationSeconds: 3600}}]},
				ephemeral: {volumeClaimTemplate: {spec: {volumeMode: Filesystem}}}, iscsi: {iscsiInterface: default}, rbd: {pool: rbd, user: admin, keyring: /etc/ceph/keyring},
				azureDisk: {cachingMode: ReadWrite, kind: Shared, fsType: ext4, readOnly: false}, scaleIO: {storageMode: ThinProvisioned, fsType: xfs}`)},
		"in-place fields": {inContainer("image: a"), `{metadata: {name: x, labels: {a: b}, annotations: {a: b}}, spec: {activeDeadlineSeconds: 1, tolerations: [{key: k}],
			containers: [{name: a, image: b, imagePullPolicy: Never, resources: {requests: {cpu: 1}, limits: {memory: 1}}}]}}`},
	} {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, fingerprintOf(t, pair[0]), fingerprintOf(t, strings.ReplaceAll(pair[1], "\t", " ")))
		})
	}
}

func TestDiffNamesEachFieldThatMeansSomethingElse(t *testing.T) {
	for _, c := range []struct{ from, to, paths string }{
		{"spec: {}", "spec: {nodeSelector: {role: ''}}", "spec.nodeSelector"},
		{"spec: {}", "spec: {securityContext: {runAsNonRoot: false}, enableServiceLinks: false}", "spec.enableServiceLinks spec.securityContext"},
		{"metadata: {finalizers: [x]}", "{}", "metadata.finalizers"},
		{"spec: {topologySpreadConstraints: [{maxSkew: 1}]}", "spec: {topologySpreadConstraints: [{maxSkew: 1, labelSelector: {}}]}", "spec.topologySpreadConstraints"},
		{inVolume("ephemeral: {volumeClaimTemplate: {}}"), inVolume("ephemeral: {volumeClaimTemplate: {spec: {storageClassName: ''}}}"), "spec.volumes"},
		{inVolume("secret: {}"), inVolume("secret: {defaultMode: 0}"), "spec.volumes"},
		{inContainer("args: [a]"), inContainer("args: [a, '']"), "spec.containers[a].args"},
		{inContainer("args: [ab, c]"), inContainer("args: [a, bc]"), "spec.containers[a].args"},
		{inContainer("livenessProbe: {tcpSocket: {port: 1}}"), inContainer("livenessProbe: {tcpSocket: {port: '1'}}"), "spec.containers[a].livenessProbe"},
		{inContainer("ports: [{containerPort: 1}]"), inContainer("ports: [{containerPort: 1, hostPort: 1}]"), "spec.containers[a].ports"},
		{"spec: {initContainers: [{name: a}]}", "spec: {initContainers: [{name: a, restartPolicy: Always}]}", "spec.initContainers[a].restartPolicy"},
		{"spec: {containers: [{name: a}, {name: b}]}", "spec: {containers: [{name: b}, {name: a}]}", "spec.containers"},
		{"spec: {initContainers: [{name: a}]}", "spec: {containers: [{name: a}]}", "spec.initContainers[a] spec.containers[a]"},
	} {
		paths, err := fingerprintOf(t, c.from).Diff(fingerprintOf(t, c.to))
		require.NoError(t, err)
		assert.Equal(t, c.paths, strings.Join(paths, " "), c.to)
	}
}

// Pods store these. If one moves, every pod is recreated when its controller is upgraded.
func TestFingerprintsArePinned(t *testing.T) {
	data, _ := decode(t, `{future: 1.5, spec: {hostUsers: false, nodeSelector: {b: "<é\b>", a: ""}, resources: {limits: {cpu: 1500m, memory: 1048576}},
  resourceClaims: [{name: c, source: {resourceClaimName: claim}}], volumes: [{name: v, image: {reference: "r:1", pullPolicy: IfNotPresent}}],
  containers: [{name: a, args: [x], restartPolicyRules: [{action: Restart}], securityContext: {runAsUser: 0}}]}}`)
	fingerprint, err := hashing.TemplateJSON(data)
	require.NoError(t, err)
	text, err := json.Marshal(fingerprint)
	require.NoError(t, err)
	require.JSONEq(t, `{"algorithm":1,"fields":{"future":"CkWUiA0O","spec.hostUsers":"rcawkCMZ","spec.nodeSelector":"pT3FfLFI","spec.resourceClaims":"D6OXQyST",
		"spec.resources":"qOJe1YDd","spec.volumes":"4nmrFtr-"},
		"containers":[{"name":"a","fields":{"args":"kbL2juLE","restartPolicyRules":"pau-zH1T","securityContext":"AKaiZSs1"}}]}`, string(text))
}

// The rules go by names. This holds them against the types of whichever k8s.io/api is in use.
func TestEveryZeroThatDecodingLosesCountsAsAbsent(t *testing.T) {
	var walk func(typ reflect.Type, open, shut string)
	walk = func(typ reflect.Type, open, shut string) {
		for i := range typ.NumField() {
			field := typ.Field(i)
			name, inner := newer.JSONName(field), field.Type
			if name == "" {
				walk(inner, open, shut)
				continue
			}
			if name == "managedFields" || name == "ownerReferences" || reflect.PointerTo(inner).Implements(reflect.TypeFor[json.Marshaler]()) {
				continue
			}
			zero := map[reflect.Kind]string{
				reflect.String: `""`, reflect.Bool: "false", reflect.Int32: "0", reflect.Int64: "0",
				reflect.Slice: "[]", reflect.Map: "{}", reflect.Struct: "{}", reflect.Pointer: "null",
			}[inner.Kind()]
			key := `"` + name + `":`
			t.Run(open+key+zero, func(t *testing.T) { fingerprintOf(t, open+key+zero+shut) })
			list := inner.Kind() == reflect.Slice
			if list || inner.Kind() == reflect.Pointer {
				inner = inner.Elem()
			}
			switch {
			case inner.Kind() != reflect.Struct, reflect.PointerTo(inner).Implements(reflect.TypeFor[json.Marshaler]()):
			case list:
				walk(inner, open+key+"[{", "}]"+shut)
			default:
				walk(inner, open+key+"{", "}"+shut)
			}
		}
	}
	walk(reflect.TypeFor[corev1.PodTemplateSpec](), "{", "}")
}

func TestBadTemplatesGetAnErrorThatNamesTheCause(t *testing.T) {
	for text, want := range map[string]string{
		`[]`: "not a JSON object", `{`: "not valid JSON", `{"spec":{},"spec":{}}`: "duplicate",
		`{"spec":{"overhead":{"cpu":"lots"}}}`:                            "overhead.cpu",
		`{"spec":{"overhead":{"cpu":"1e-999999999"}}}`:                    "out of range",
		`{"spec":{"overhead":{"cpu":"1e30"}}}`:                            "out of range",
		`{"x":` + strings.Repeat("[", 70) + strings.Repeat("]", 70) + `}`: "64 levels",
		`{"x":"` + strings.Repeat("a", 3<<20) + `"}`:                      "the limit is",
	} {
		_, err := hashing.TemplateJSON([]byte(text))
		assert.ErrorContains(t, err, want)
	}
	_, err := hashing.Template(nil)
	require.ErrorContains(t, err, "nil")
	var later hashing.Fingerprint
	require.NoError(t, json.Unmarshal([]byte(`{"algorithm":2}`), &later))
	_, err = fingerprintOf(t, "{}").Diff(later)
	require.ErrorContains(t, err, "algorithm 2")
}

func TestStripInPlaceLeavesWhatCannotChangeInPlace(t *testing.T) {
	_, template := decode(t, `{metadata: {labels: {a: b}, annotations: {a: b}}, spec: {activeDeadlineSeconds: 1, tolerations: [{}], hostname: h,
  initContainers: [{name: i, image: i}], containers: [{name: a, image: a, resources: {requests: {cpu: 1}, limits: {memory: 1, example.test/gpu: 1}}}]}}`)
	before := template.DeepCopy()
	stripped := hashing.StripInPlace(template)
	require.Equal(t, &corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		Hostname: "h", InitContainers: []corev1.Container{{Name: "i"}},
		Containers: []corev1.Container{{Name: "a", Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"example.test/gpu": resource.MustParse("1")}}}},
	}}, stripped)
	require.Equal(t, before, template)
	require.Nil(t, hashing.StripInPlace(nil))

	whole, err := hashing.Template(template)
	require.NoError(t, err)
	part, err := hashing.Template(stripped)
	require.NoError(t, err)
	require.Equal(t, whole, part)
}
