package inplace_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/canon"
	"github.com/podupdate/podupdate/internal/newer"
	"github.com/podupdate/podupdate/internal/record"
)

// These tests are about spec.resources, the size of the whole pod. What they expect of a live pod
// depends on whether the Go types show that.

const (
	readsMemoryLimit = `env: [{name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}]`

	small, large = "limits: {memory: 256Mi}", "limits: {memory: 512Mi}"
)

// whole can be only one of a template's patches: the Go types may not know how to merge two.
func whole(fields string) string { return spec("resources: {" + fields + "}") }

func withMemory(name, request, limit string) string {
	return "{name: " + name + ", resources: {requests: {memory: " + request + "}, limits: {memory: " + limit + "}}}"
}

// startWhole creates a pod with spec.resources, after edit has seen it.
func (r *rig) startWhole(size string, edit func(*corev1.Pod), base ...string) *rig {
	r.t.Helper()
	r.base = base
	pod, err := r.aim(whole(size)).target.Stamp(r.newPod())
	require.NoError(r.t, err)
	if edit != nil {
		edit(pod)
	}
	data, err := json.Marshal(pod)
	require.NoError(r.t, err)
	object := podObject()
	require.NoError(r.t, json.Unmarshal(data, &object.Object))
	var resources map[string]any
	require.NoError(r.t, json.Unmarshal(toJSON(r.t, "{"+size+"}"), &resources))
	require.NoError(r.t, unstructured.SetNestedMap(object.Object, resources, "spec", "resources"))
	require.NoError(r.t, r.Client().Create(r.ctx, object))
	r.settle()
	r.finish()
	r.TakeRequests()
	return r
}

func podObject() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Pod"}}
}

// size returns the pod's spec.resources in JSON, whatever the Go types have.
func (r *rig) size() string {
	object := podObject()
	require.NoError(r.t, r.Client().Get(r.ctx, r.key, object))
	data, err := json.Marshal(object.Object["spec"].(map[string]any)["resources"])
	require.NoError(r.t, err)
	return string(data)
}

// typesHideIt checks that Go types which cannot follow the resize ask for a new pod, and write nothing.
func (r *rig) typesHideIt() bool {
	r.t.Helper()
	if newer.ShowsPodResize() {
		return false
	}
	r.TakeRequests()
	require.Contains(r.t, r.expect(inplace.NeedsRecreate, inplace.ReasonResizeUnsupported).Message, "k8s.io/api")
	require.Empty(r.t, r.requests())
	return true
}

func TestThePlanForTheWholePodsSize(t *testing.T) {
	const (
		limit, request = "spec.resources.limits.memory ", "spec.resources.requests.memory "
		live           = "Live ResourcesChanged"
	)
	for name, c := range map[string]struct {
		version, from, to string
		base, patches     []string
		options           inplace.TargetOptions
		want              []string
	}{
		"a limit":           {version: "1.36", from: small, to: large, want: list(limit + live)},
		"before 1.36":       {version: "1.35", from: small, to: large, want: list("spec.resources Recreate ImmutableField")},
		"another spelling":  {version: "1.35", from: small, to: "limits: {memory: 268435456}"},
		"ignored":           {version: "1.35", from: small, to: large, options: inplace.TargetOptions{IgnoreResources: true}, want: list(limit + "Ignored ResourcesChanged")},
		"a limit removed":   {version: "1.36", from: "limits: {cpu: 1, memory: 256Mi}", to: "limits: {cpu: 1}", want: list(limit + "Recreate ResourceRemoved")},
		"huge pages":        {version: "1.36", from: "limits: {memory: 256Mi, hugepages-2Mi: 2Mi}", to: "limits: {memory: 256Mi, hugepages-2Mi: 4Mi}", want: list("spec.resources Recreate ImmutableField")},
		"a request written": {version: "1.36", from: small, to: small + ", requests: {memory: 100Mi}", want: list(request + live)},
		"a filled-in request follows the containers": {
			version: "1.36", from: small, to: small, patches: list(a(cpu("200m"))),
			want: list("spec.containers[a].resources.requests.cpu "+live, "spec.resources.requests.cpu "+live),
		},
		"1.36 fills in nothing without a limit": {
			version: "1.36", from: "requests: {memory: 256Mi}", to: "requests: {memory: 256Mi}", patches: list(a(cpu("200m"))),
			want: list("spec.containers[a].resources.requests.cpu " + live),
		},
		"1.37 does": {
			version: "1.37", from: "requests: {memory: 256Mi}", to: "requests: {memory: 256Mi}", patches: list(a(cpu("200m"))),
			want: list("spec.containers[a].resources.requests.cpu "+live, "spec.resources.requests.cpu "+live),
		},
		"the pod's size decides the class": {
			version: "1.36", from: "limits: {cpu: 1, memory: 256Mi}, requests: {cpu: 1, memory: 256Mi}", to: "limits: {cpu: 2, memory: 256Mi}, requests: {cpu: 1, memory: 256Mi}",
			want: list("spec.resources.limits.cpu Recreate QoSChanged"),
		},
		"a container that inherits the limit": {
			version: "1.36", from: small, to: large, base: list(a(restartsForMemory), b(restartsForMemory)),
			want: list("spec.containers[b].resources.limits.memory Restart ResourcesChanged", limit+live),
		},
		"an env var that reads it": {
			version: "1.36", from: small, to: large, base: list(a(readsMemoryLimit), b(readsMemoryLimit)),
			want: list("spec.containers[b].env[MEMORY] Recreate StaleEnv", limit+live),
		},
		"an env var whose container takes it for its own": {
			version: "1.36", from: small, to: small, base: list(b(readsMemoryLimit)), patches: list(b("resources: {requests: {memory: 0}, " + small + "}")),
			want: list("spec.containers[b].resources.limits.memory " + live),
		},
	} {
		t.Run(name, func(t *testing.T) {
			from := newTarget(t, c.options, append(c.base, whole(c.from))...)
			to := newTarget(t, c.options, append(append(c.base, c.patches...), whole(c.to))...)
			plan, err := inplace.Compare(from, to, clusterOf(t, c.version))
			require.NoError(t, err)
			require.Equal(t, c.want, changes(plan))
		})
	}
}

func TestAResizedPodHasTheSizeOfANewOne(t *testing.T) {
	limited := list(spec("initContainers: ["+withMemory("init", "8Mi", "16Mi")+", "+withMemory("side", "8Mi", "16Mi")+"]"),
		spec("containers: ["+withMemory("b", "8Mi", "16Mi")+"]"))
	for name, c := range map[string]struct {
		from, to      string
		base, patches []string
	}{
		"the limit":                {from: small, to: large},
		"a container grows":        {from: small, to: small, patches: list(a(cpu("230m")))},
		"a container shrinks":      {from: small, to: small, patches: list(a(cpu("50m")))},
		"a request is left out":    {from: small + ", requests: {memory: 200Mi}", to: small},
		"a CPU limit is added":     {from: small, to: "limits: {memory: 256Mi, cpu: 2}"},
		"a limit that 1.37 filled": {from: "requests: {cpu: 1}", to: "requests: {cpu: 2}", base: limited, patches: list(spec("containers: [" + withMemory("a", "96Mi", "512Mi") + "]"))},
	} {
		for _, version := range list("1.36", "1.37") {
			t.Run(name+"/"+version, func(t *testing.T) {
				r := newRig(t, fake.Options{Version: version}).startWhole(c.from, nil, c.base...)
				if r.aim(append(c.patches, whole(c.to))...).typesHideIt() {
					return
				}
				// Nothing is done before the kubelet has seen it.
				r.expect(inplace.Waiting, inplace.ReasonResizing)
				r.expect(inplace.Waiting, inplace.ReasonResizing)
				r.finish()
				require.Empty(t, r.restarted())
				fresh := newRig(t, fake.Options{Version: version}).startWhole(c.to, nil, append(c.base, c.patches...)...)
				require.JSONEq(t, fresh.size(), r.size())
				require.Equal(t, fresh.truth("a").PodLimits, r.truth("a").PodLimits)
			})
		}
	}
}

func TestContainersAreResizedWithinAWrittenSizeWithAnyTypes(t *testing.T) {
	const size = "requests: {cpu: 300m, memory: 256Mi}"
	r := newRig(t, fake.Options{Version: "1.37"}).startWhole(size, nil, b(cpu("200m")+", "+restartsForCPU))
	// The rise alone would not fit, so it waits for the drain.
	r.aim(whole(size), a(cpu("200m")), b(cpu("100m"))).finish()
	require.Equal(t, list("b"), r.restarted())
	requests := r.truth("a").Resources.Requests
	require.Equal(t, "200m", requests.Cpu().String())
}

func TestAContainerThatInheritsALimitIsDrainedFor(t *testing.T) {
	for name, c := range map[string]struct {
		base     string
		staleEnv inplace.StaleEnv
	}{
		"RestartContainer": {base: b(restartsForMemory + ", " + readsMemoryLimit)},
		"an env var":       {b(readsMemoryLimit), inplace.StaleEnvRestart},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, fake.Options{Version: "1.36"}).startWhole(small, nil, c.base, a(restartsForMemory))
			if r.options.StaleEnv = c.staleEnv; r.aim(whole(large)).typesHideIt() {
				return
			}
			require.Equal(t, list("b"), r.plan().Restarts)
			r.finish()
			require.Equal(t, list("b"), r.restarted())
			require.Equal(t, "512", r.truth("b").Env["MEMORY"])
		})
	}
}

func TestADeferredSizeThatRestartsStaysDrainedAndIsUndoneForFree(t *testing.T) {
	const first, second = "requests: {cpu: 1}, limits: {cpu: 2}", "requests: {cpu: 3}, limits: {cpu: 4}"
	r := newRig(t, fake.Options{Version: "1.36"}).startWhole(first, nil, b(restartsForCPU))
	if r.crowd(); r.aim(whole(second)).typesHideIt() {
		return
	}
	r.endsAs(inplace.Stalled, inplace.ReasonResizeDeferred)
	require.False(t, r.ready(), "room may appear at any moment")
	r.aim(whole(first)).finish()
	require.True(t, r.ready())
	require.Empty(t, r.restarted())
}

func TestASizeThatTheContainersDoNotFit(t *testing.T) {
	const size = "requests: {cpu: 300m, memory: 256Mi}"
	t.Run("a new pod would be refused too", func(t *testing.T) {
		r := newRig(t, fake.Options{Version: "1.36"}).startWhole(size, nil)
		result := r.aim(whole(size), a(cpu("400m"))).expect(inplace.Stalled, inplace.ReasonInvalid)
		require.Contains(t, result.Message, "spec.resources.requests.cpu: 300m is below the 400m")
		require.Empty(t, r.requests())
	})
	t.Run("an autoscaler has taken the room", func(t *testing.T) {
		r := newRig(t, fake.Options{Version: "1.36"}).startWhole(size, nil, b(cpu("50m")))
		r.patch(b(cpu("200m")), "resize")
		r.settle()
		r.aim(whole(size), a(cpu("200m"))).endsAs(inplace.NeedsRecreate, inplace.ReasonRefusedInPlace)
	})
	t.Run("the size is not the template's", func(t *testing.T) {
		r := newRig(t, fake.Options{Version: "1.36"}).start()
		r.patch(whole(size), "resize")
		r.settle()
		r.aim(a(cpu("400m"))).endsAs(inplace.Stalled, inplace.ReasonInvalid)
	})
}

func TestAReleasedStampWithADigestOfTheSize(t *testing.T) {
	asReleased := func(pod *corev1.Pod) {
		stamp, err := record.ReadStamp(stampKey, pod.Annotations[stampKey])
		require.NoError(t, err)
		fixed, err := canon.OfJSON(templateJSON(t, whole(small)))
		require.NoError(t, err)
		stamp.Fingerprint = fixed.Fingerprint(canon.Ordered)
		require.Contains(t, stamp.Fingerprint.Fields, "spec.resources")
		stamp.PodResources = nil
		pod.Annotations[stampKey] = stamp.Encode().Text
	}
	r := newRig(t, fake.Options{Version: "1.37"}).startWhole(small, asReleased)
	require.True(t, record.HasFirstAlgorithm(r.pod().Annotations[stampKey]))
	r.expect(inplace.Done, "")
	r.aim(whole(large)).expect(inplace.NeedsRecreate, inplace.ReasonImmutableField)
	require.Empty(t, r.requests())

	// Any update in place brings the stamp that has the values.
	r.aim(whole(small), labels("x: z")).finish()
	require.Contains(t, r.pod().Annotations[stampKey], `"podResources":{"memory":["","256Mi"]}`)
	if !r.aim(whole(large)).typesHideIt() {
		r.finish()
	}
	require.Empty(t, r.restarted())
}

func TestAResizeThatNewerTypesBeganIsNeverTakenForDone(t *testing.T) {
	r := newRig(t, fake.Options{Version: "1.36"}).startWhole(small, nil)
	ahead, err := r.aim(whole(large)).target.Stamp(r.newPod())
	require.NoError(t, err)
	body, err := json.Marshal(map[string]string{
		stampKey: ahead.Annotations[stampKey], progressKey: `{"version":1,"state":"Updating","unconfirmed":{"spec.resources.limits.memory":""}}`,
	})
	require.NoError(t, err)
	r.patch("metadata: {annotations: " + string(body) + "}")
	if _, err := r.try(); !newer.ShowsPodResize() {
		require.ErrorContains(t, err, "k8s.io/api")
		return
	}
	r.finish()
	require.Contains(t, r.size(), "512Mi")
}
