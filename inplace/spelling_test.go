package inplace_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/hashing"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/canon"
	"github.com/podupdate/podupdate/internal/digest"
	"github.com/podupdate/podupdate/internal/record"
)

// asFirstRelease returns the stamp that the first release wrote for the template.
func asFirstRelease(t *testing.T, stamp string, template []byte) string {
	t.Helper()
	read, err := record.ReadStamp(stampKey, stamp)
	require.NoError(t, err)
	fixed, err := canon.OfJSON(template)
	require.NoError(t, err)
	read.Fingerprint = fixed.Fingerprint(canon.Ordered)
	return read.Encode().Text
}

// inSpec and inA spell a whole template, because a merge patch would not keep the order of a list.
func inSpec(fields string) string { return spec("containers: [{name: a, image: a}], " + fields) }
func inA(fields string) string    { return a("image: a, " + fields) }

// verdicts plans a change for a template, for a pod of this release and for one of the first.
func verdicts(t *testing.T, from, to string, options inplace.TargetOptions, admit func(*corev1.Pod)) (all []inplace.Verdict) {
	t.Helper()
	old, err := inplace.NewTargetFromJSON(toJSON(t, from), options)
	require.NoError(t, err)
	target, err := inplace.NewTargetFromJSON(toJSON(t, to), options)
	require.NoError(t, err)
	plan, err := inplace.Compare(old, target, inplace.Cluster{})
	require.NoError(t, err)
	all = append(all, plan.Verdict)

	pod := &corev1.Pod{}
	require.NoError(t, json.Unmarshal(toJSON(t, from), pod))
	pod, err = old.Stamp(pod)
	require.NoError(t, err)
	admit(pod)
	for _, stamp := range list(pod.Annotations[stampKey], asFirstRelease(t, pod.Annotations[stampKey], toJSON(t, from))) {
		pod.Annotations[stampKey] = stamp
		plan, err := inplace.PlanPod(pod, target, inplace.Cluster{}, time.Time{})
		require.NoError(t, err)
		all = append(all, plan.Verdict)
	}
	return all
}

func thrice(v inplace.Verdict) []inplace.Verdict { return []inplace.Verdict{v, v, v} }

func injectToken(pod *corev1.Pod) {
	pod.Spec.Volumes = slices.Insert(pod.Spec.Volumes, 0, corev1.Volume{Name: "token"})
	c := &pod.Spec.Containers[0]
	c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "token", MountPath: "/token"})
}

func TestOrderCountsOnlyWhereItHasAMeaning(t *testing.T) {
	const (
		same, differs = inplace.UpToDate, inplace.Recreate
		required      = "requiredDuringSchedulingIgnoredDuringExecution"
		preferred     = "preferredDuringSchedulingIgnoredDuringExecution"
	)
	for _, c := range []struct {
		template, x, y string
		want           inplace.Verdict
	}{
		{inSpec("volumes: [@]"), "{name: x, secret: {secretName: s}}", "{name: z}", same},
		{inSpec("volumes: [{name: v, configMap: {items: [@]}}]"), "{key: k, path: p}", "{key: l, path: q}", same},
		{inSpec("volumes: [{name: v, projected: {sources: [{downwardAPI: {items: [@]}}]}}]"), "{path: p}", "{path: q}", same},
		{inA("volumeMounts: [@]"), "{name: x, mountPath: /x}", "{name: x, mountPath: /z}", same},
		{inA("volumeMounts: [@]"), "{name: x, mountPath: /x}", "{name: z, mountPath: /x/inner}", same},
		{inSpec("initContainers: [{name: i, image: i, volumeMounts: [@]}]"), "{name: x, mountPath: /x}", "{name: z, mountPath: /z}", same},
		{inA("volumeDevices: [@]"), "{name: x, devicePath: /x}", "{name: z, devicePath: /z}", same},
		{inA("ports: [@]"), "{containerPort: 53}", "{containerPort: 53, protocol: UDP}", same},
		{inA("securityContext: {capabilities: {drop: [@]}}"), "CHOWN", "KILL", same},
		{inSpec("securityContext: {supplementalGroups: [@]}"), "1", "2", same},
		{inSpec("securityContext: {sysctls: [@]}"), "{name: x, value: a}", "{name: z, value: b}", same},
		{inSpec("readinessGates: [@]"), "{conditionType: x}", "{conditionType: z}", same},
		{inSpec("schedulingGates: [@]"), "{name: x}", "{name: z}", same},
		{inSpec("topologySpreadConstraints: [@]"), "{topologyKey: x}", "{topologyKey: z}", same},
		{inSpec("affinity: {nodeAffinity: {" + required + ": {nodeSelectorTerms: [{matchExpressions: [{key: k, values: [@]}]}]}}}"), "x", "z", same},
		{inSpec("affinity: {nodeAffinity: {" + preferred + ": [@]}}"), "{weight: 1}", "{weight: 2}", same},
		{inSpec("affinity: {podAntiAffinity: {" + required + ": [@]}}"), "{topologyKey: x}", "{topologyKey: z}", same},
		{inSpec("affinity: {podAffinity: {" + required + ": [{labelSelector: {matchExpressions: [@]}}]}}"), "{key: x}", "{key: z}", same},
		{"{metadata: {finalizers: [@]}, " + inA("") + "}", "x", "z", same},

		{inA("volumeMounts: [@]"), "{name: x, mountPath: /x}", "{name: z, mountPath: /x/}", differs},
		{inSpec("volumes: [{name: v, secret: {items: [@]}}]"), "{key: k, path: p}", "{key: l, path: p}", differs},
		{inSpec("volumes: [{name: v, projected: {sources: [@]}}]"), "{secret: {name: x}}", "{secret: {name: z}}", differs},
		{inA("env: [@]"), "{name: X}", "{name: Z}", differs},
		{inA("envFrom: [@]"), "{secretRef: {name: x}}", "{secretRef: {name: z}}", differs},
		{inA("args: [@]"), "x", "z", differs},
		{spec("containers: [@]"), "{name: x, image: x}", "{name: z, image: z}", differs},
		{inSpec("initContainers: [@]"), "{name: x, image: x}", "{name: z, image: z}", differs},
		{inSpec("hostAliases: [@]"), "{ip: x}", "{ip: z}", differs},
		{inSpec("dnsConfig: {searches: [@]}"), "x", "z", differs},
		{inSpec("imagePullSecrets: [@]"), "{name: x}", "{name: z}", differs},
		{inSpec("future: [@]"), "{name: x}", "{name: z}", differs},
	} {
		with := func(items ...string) string { return strings.Replace(c.template, "@", strings.Join(items, ", "), 1) }
		t.Run(with(c.x, c.y), func(t *testing.T) {
			var none inplace.TargetOptions
			require.Equal(t, thrice(c.want), verdicts(t, with(c.x, c.y), with(c.y, c.x), none, injectToken))
			require.Equal(t, thrice(c.want), verdicts(t, with(c.y, c.x), with(c.x, c.y), none, injectToken))
			require.Equal(t, thrice(differs), verdicts(t, with(c.y, c.x), with(c.x), none, injectToken), "an item is removed")
		})
	}
}

func TestOtherSpellingsOfOnePod(t *testing.T) {
	const same, differs = inplace.UpToDate, inplace.Recreate
	gates := func(names ...string) string {
		return inSpec("readinessGates: [{conditionType: " + strings.Join(names, "}, {conditionType: ") + "}]")
	}
	probes := func(http, grpc string) string {
		return inA("livenessProbe: {httpGet: {port: 1" + http + "}}, lifecycle: {preStop: {httpGet: {port: 1" + http + "}}}, startupProbe: {grpc: {port: 1" + grpc + "}}")
	}
	ours, bare := string(inplace.DefaultGate), inSpec("")
	for name, c := range map[string]struct {
		from, to string
		gate     corev1.PodConditionType
		admit    func(*corev1.Pod)
		want     []inplace.Verdict
	}{
		"probe defaults written out": {from: probes("", ""), to: probes(", protocol: HTTP1", ", mode: Plaintext"), want: thrice(same)},
		"another protocol":           {from: probes("", ""), to: probes(", protocol: HTTP2", ""), want: thrice(differs)},
		"another gRPC mode":          {from: probes("", ""), to: probes("", ", mode: TLS"), want: thrice(differs)},
		"a default mode written out, and a new order": {
			from: inSpec("volumes: [{name: z}, {name: x, emptyDir: {}}]"), to: inSpec("volumes: [{name: x, emptyDir: {mode: 511}}, {name: z}]"), want: thrice(same),
		},
		"another mode": {from: inSpec("volumes: [{name: x}]"), to: inSpec("volumes: [{name: x, emptyDir: {mode: 448}}]"), want: thrice(differs)},
		"a new order hides no change": {
			from: inSpec("volumes: [{name: z}, {name: x}]"), to: inSpec("volumes: [{name: x, secret: {}}, {name: z}]"), want: thrice(differs),
		},
		"admission has hidden the order from the first release": {
			from: inSpec("volumes: [{name: z}, {name: x}]"), to: inSpec("volumes: [{name: x}, {name: z}]"),
			admit: func(pod *corev1.Pod) { slices.Reverse(pod.Spec.Volumes) }, want: []inplace.Verdict{same, same, differs},
		},

		"our gate written":              {from: bare, to: gates(ours), want: thrice(same)},
		"our gate taken out":            {from: gates(ours, "x"), to: gates("x"), want: thrice(same)},
		"our gate written among others": {from: gates("z", "x"), to: gates("x", ours, "z"), want: thrice(same)},
		"our own name for it":           {from: bare, to: gates("mine"), gate: "mine", want: thrice(same)},
		"the default name is not ours":  {from: bare, to: gates(ours), gate: "mine", want: thrice(differs)},
		"another gate along with ours":  {from: bare, to: gates(ours, "x"), want: thrice(differs)},
		"the pod lacks our gate": {
			from: bare, to: gates(ours), admit: func(pod *corev1.Pod) { pod.Spec.ReadinessGates = nil }, want: []inplace.Verdict{same, differs, differs},
		},
		"a finalizer": {from: bare, to: "{metadata: {finalizers: [x]}, " + bare + "}", want: thrice(differs)},
	} {
		t.Run(name, func(t *testing.T) {
			if c.admit == nil {
				c.admit = injectToken
			}
			require.Equal(t, c.want, verdicts(t, c.from, c.to, inplace.TargetOptions{Gate: c.gate}, c.admit))
		})
	}
}

func TestTheFirstReleasesStampIsSettledAndCostsNoAllocation(t *testing.T) {
	stored, err := os.ReadFile("testdata/format-1/stamp.json")
	require.NoError(t, err)
	typed, target := pinnedTarget(t)
	pod := &corev1.Pod{ObjectMeta: typed.ObjectMeta, Spec: typed.Spec}
	pod.Annotations[stampKey] = strings.TrimSpace(string(stored))

	r := newRig(t, fake.Options{})
	r.TakeRequests()
	var result inplace.Result
	require.Zero(t, testing.AllocsPerRun(100, func() { result, err = r.updater.Reconcile(context.Background(), pod, target) }))
	require.NoError(t, err)
	require.Equal(t, inplace.Done, result.Phase)
	require.Empty(t, r.requests())
}

func TestTheFirstReleasesStampIsReplacedOnlyByAnUpdate(t *testing.T) {
	volumes := spec("volumes: [{name: z, emptyDir: {}}, {name: x, emptyDir: {}}]")
	r := running(t, volumes)
	r.setAnnotation(stampKey, asFirstRelease(t, r.pod().Annotations[stampKey], templateJSON(t, volumes)))
	reordered := template(t, volumes)
	slices.Reverse(reordered.Spec.Volumes)
	for _, r.target = range []*inplace.Target{r.target, typedTarget(t, reordered)} {
		r.finish()
		require.Empty(t, r.requests())
	}

	reordered.Spec.Containers[0].Image = "hub/app:2"
	r.target = typedTarget(t, reordered)
	r.finish()
	require.Equal(t, list("a"), r.restarted())
	require.Contains(t, r.pod().Annotations[stampKey], `"algorithm":2`)
}

// If the digest of the target moved, an upgrade would lift the refusal and drain the pod again.
func TestARefusalNamesItsTargetAsTheFirstReleaseDid(t *testing.T) {
	r := running(t).aim(labels("x: z"))
	r.Intercept(func(request fake.Request) error {
		if strings.Contains(string(request.Body), `"x":"z"`) {
			return apierrors.NewForbidden(corev1.Resource("pods"), "db", errors.New("denied"))
		}
		return nil
	})
	_, _ = r.try()
	stamped, err := r.target.Stamp(&corev1.Pod{})
	require.NoError(t, err)
	id := digest.Strings(asFirstRelease(t, stamped.Annotations[stampKey], templateJSON(t, labels("x: z"))))
	require.Contains(t, r.pod().Annotations[progressKey], `"target":"`+id+`"`)
}

func TestTooManyListItemsAreRefusedOnEveryPath(t *testing.T) {
	var none inplace.TargetOptions
	var cache inplace.TargetCache
	second := func(_ any, err error) error { return err }
	everyPath := func(field string, items int) []error {
		// The container is one item more. Brackets and commas in a string are none.
		data := `{"spec":{"hostname":"[\",,,","containers":[{"name":"a","image":"a"}],"` + field + `":[ {}` + strings.Repeat(",{}", items-2) + `]}}`
		wrapped := revision(`{"spec":{"template":` + data + `}}`)
		typed := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Name: "a", Image: "a", Args: make([]string, items-1)}},
		}}
		return []error{
			second(hashing.Template(typed)), second(hashing.TemplateJSON([]byte(data))),
			second(inplace.NewTarget(typed, none)), second(inplace.NewTargetFromJSON([]byte(data), none)), second(inplace.NewTargetFromRevision(wrapped, none)),
			second(cache.ForTemplate(typed, none)), second(cache.ForRevision(wrapped, none)),
		}
	}
	for _, field := range list("hostAliases", "future") {
		require.NoError(t, errors.Join(everyPath(field, 20_000)...))
		for i, err := range everyPath(field, 20_001) {
			require.ErrorContains(t, err, "too many list items; the limit is 20000", "call %d", i)
		}
	}

	huge := []byte(`{"spec":{"containers":[{}` + strings.Repeat(",{}", 1_000_000) + `]}}`)
	var err error
	require.Less(t, testing.AllocsPerRun(1, func() { _, err = inplace.NewTargetFromJSON(huge, none) }), 100.0)
	require.ErrorContains(t, err, "too many list items")
}
