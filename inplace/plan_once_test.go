package inplace_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/digest"
)

const (
	appField    = `fieldRef: {fieldPath: "metadata.labels['app']"}`
	matchesApp  = `{topologyKey: zone, labelSelector: {}, matchLabelKeys: [app]}`
	liveAppLine = "metadata.labels[app] Live MetadataChanged"
)

func readsSize(resource, divisor string) string {
	return `env: [{name: SIZE, valueFrom: {resourceFieldRef: {resource: ` + resource + `, divisor: ` + divisor + `}}}]`
}

func limits(fields string) string { return "resources: {limits: {" + fields + "}}" }

func requires(kind, term string) string {
	return spec("affinity: {" + kind + ": {requiredDuringSchedulingIgnoredDuringExecution: [" + term + "]}}")
}

func roundingCases() []planCase {
	const cpuLimit, stale = pathA + ".resources.limits.cpu Live ResourcesChanged", pathA + ".env[SIZE] Recreate StaleEnv"
	const memoryLimit = pathA + ".resources.limits.memory Live ResourcesChanged"
	half := func(divisor string) []string {
		return list(a(limits("cpu: 500m")), a(readsSize("limits.cpu", divisor)))
	}
	return []planCase{
		{name: "same whole CPU", from: half("1"), to: list(a(limits("cpu: 900m"))), want: list(cpuLimit)},
		{name: "the default divisor is 1", from: half("null"), to: list(a(limits("cpu: 1"))), want: list(cpuLimit)},
		{name: "next whole CPU", from: half("1"), to: list(a(limits("cpu: 1001m"))), want: list(stale, cpuLimit)},
		{name: "millicores", from: half("1m"), to: list(a(limits("cpu: 501m"))), want: list(stale, cpuLimit)},
		{name: "a first limit replaces the node's size", from: list(a(readsSize("limits.cpu", "1"))), to: list(a(limits("cpu: 1"))), want: list(stale, cpuLimit)},
		{name: "same gibibyte", from: list(a(readsSize("limits.memory", "1Gi"))), to: list(a(limits("memory: 1Gi"))), want: list(memoryLimit)},
		{name: "next mebibyte", from: list(a(readsSize("limits.memory", "1Mi"))), to: list(a(limits("memory: 134217729"))), want: list(stale, memoryLimit)},
		{name: "a request that follows its limit", from: list(b(limits("cpu: 1")), b(readsSize("requests.cpu", "1"))), to: list(b(limits("cpu: 2"))), want: list(
			pathB+".env[SIZE] Recreate StaleEnv", pathB+".resources.limits.cpu Live ResourcesChanged", pathB+".resources.requests.cpu Live ResourcesChanged")},
	}
}

func mountCases() []planCase {
	const items = `{items: [{path: app, ` + appField + `}, {path: dir/name, fieldRef: {fieldPath: metadata.name}},
    {path: labels, fieldRef: {fieldPath: metadata.labels}}, {path: annotations, fieldRef: {fieldPath: metadata.annotations}},
    {path: cpu, resourceFieldRef: {containerName: a, resource: requests.cpu}}]}`
	const stale = pathB + ".volumeMounts[/m] Recreate StaleEnv"
	in := func(source, mount string) []string {
		return list(spec("volumes: [{name: v, "+source+"}]"),
			b("env: [{name: FILE, value: cpu}, {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}], volumeMounts: [{name: v, mountPath: /m, "+mount+"}]"))
	}
	downward := func(mount string) []string { return in("downwardAPI: "+items, mount) }
	projected := func(mount string) []string {
		return in("projected: {sources: [{configMap: {name: c}}, {downwardAPI: "+items+"}]}", mount)
	}
	relabel, fresh, frozen := list(labels("app: x")), list(liveAppLine), list(liveAppLine, stale)
	const request = pathA + ".resources.requests.cpu Live ResourcesChanged"
	return []planCase{
		{name: "whole volume", from: downward("readOnly: true"), to: relabel, want: fresh},
		{name: "its root", from: downward("subPath: ."), to: relabel, want: fresh},
		{name: "file", from: downward("subPath: app"), to: relabel, want: frozen},
		{name: "another file", from: downward("subPath: dir/name"), to: relabel, want: fresh},
		{name: "directory", from: projected("subPath: dir/"), to: relabel, want: frozen},
		{name: "all labels", from: downward("subPath: labels"), to: relabel, want: frozen},
		{name: "all annotations", from: downward("subPath: annotations"), to: list(annotate("k: v")), want: list("metadata.annotations[k] Live MetadataChanged", stale)},
		{name: "all annotations, and only ours change", from: downward("subPath: annotations"), to: list(a(image("2"))), want: list(pathA + ".image Restart ImageChanged"), restarts: list("a")},
		{name: "size", from: downward("subPath: cpu"), to: list(a(cpu("2"))), want: list(request, stale)},
		{name: "size that rounds the same", from: downward("subPath: cpu"), to: list(a(cpu("1"))), want: list(request)},
		{name: "projected file", from: projected("subPath: app"), to: relabel, want: frozen},
		{name: "projected file of a ConfigMap", from: projected("subPath: config"), to: relabel, want: fresh},
		{name: "expression for it", from: downward(`subPathExpr: "$(FILE)"`), to: list(a(cpu("2"))), want: list(request, stale)},
		{name: "expression for another", from: downward(`subPathExpr: "$(FILE)"`), to: relabel, want: fresh},
		{name: "expression that is not written out", from: downward(`subPathExpr: "$(POD)"`), to: relabel, want: frozen},
		{name: "another kind of volume", from: in("emptyDir: {}", "subPath: app"), to: relabel, want: fresh},
		{name: "its reader restarts anyway", from: downward("subPath: labels"), to: append(list(b(image("2"))), relabel...),
			want: list(liveAppLine, pathB+".image Restart ImageChanged"), restarts: list("b")},
		{name: "reader restarted", from: downward("subPath: app"), to: relabel, options: inplace.TargetOptions{StaleEnv: inplace.StaleEnvRestart},
			want: list(liveAppLine, pathB+".volumeMounts[/m] Restart StaleEnv"), restarts: list("b")},
	}
}

func creationCases() []planCase {
	relabel, callers := list(labels("app: x")), inplace.TargetOptions{Labels: map[string]string{"app": "x"}}
	bound := list("metadata.labels[app] Recreate AffinityLabel")
	keys := func(patterns ...string) inplace.TargetOptions {
		return inplace.TargetOptions{Keys: inplace.Keys{Recreate: patterns}}
	}
	const listed, initCPU = "metadata.annotations[checked/config] ", "spec.initContainers[init].resources.requests.cpu "
	key, shared := list(annotate("checked/config: a")), list(a(cpu("200m")), initial(cpu("200m")))
	return []planCase{
		{name: "required anti-affinity", from: list(requires("podAntiAffinity", matchesApp)), to: relabel, want: bound},
		{name: "its label removed", from: list(requires("podAntiAffinity", matchesApp)), to: list(labels("app: null")), want: bound},
		{name: "mismatchLabelKeys", from: list(requires("podAffinity", "{topologyKey: zone, labelSelector: {}, mismatchLabelKeys: [app]}")), to: relabel, want: bound},
		{name: "another label", from: list(requires("podAntiAffinity", matchesApp)), to: list(labels("x: z")), want: list("metadata.labels[x] Live MetadataChanged")},
		{name: "a pattern", to: key, options: keys("checked/*"), want: list(listed + "Recreate RecreateKey")},
		{name: "stars span slashes", to: key, options: keys("*eck*fig"), want: list(listed + "Recreate RecreateKey")},
		{name: "patterns that do not fit", to: key, options: keys("checked", "ed/*", "*conf", "checked/config*g", "checked/[c]onfig"), want: list(listed + "Live MetadataChanged")},
		{name: "shared resources", to: shared, want: list(pathA+".resources.requests.cpu Live ResourcesChanged", initCPU+"Recreate ResizeUnsupported")},
		{name: "shared resources by option", to: shared, options: inplace.TargetOptions{IgnoreInitResources: true},
			want: list(pathA+".resources.requests.cpu Live ResourcesChanged", initCPU+"Ignored ResourcesChanged")},
		{name: "that option leaves no sidecar", to: list(side(cpu("10m"))), options: inplace.TargetOptions{IgnoreInitResources: true},
			want: list("spec.initContainers[side].resources.requests.cpu Live ResourcesChanged")},
		{name: "an init container reads the caller's label", from: list(initial(readsAppLabel)), to: list(a(image("2"))), options: callers,
			want: list(liveAppLine, pathA+".image Restart ImageChanged"), restarts: list("a")},
		{name: "a sidecar reads it", from: list(side(readsAppLabel)), options: callers, want: list(liveAppLine, "spec.initContainers[side].env[APP] Recreate StaleEnv")},
	}
}

func TestPlansKnowWhatAPodReadsOnlyOnce(t *testing.T) {
	for group, cases := range map[string][]planCase{"rounding": roundingCases(), "mount": mountCases(), "creation": creationCases()} {
		for _, c := range cases {
			t.Run(group+"/"+c.name, c.run)
		}
	}
}

// The first release noted amounts before rounding, and no mounts.
func TestTheFirstReleasesEnvDigestIsUnderstood(t *testing.T) {
	r := running(t, spec("volumes: [{name: v, downwardAPI: {items: [{path: app, "+appField+"}]}}]"),
		a(readsSize("requests.cpu", "1")+", volumeMounts: [{name: v, mountPath: /m, subPath: app}]"))
	startedWith := func(request string) {
		r.setAnnotation(progressKey, fmt.Sprintf(`{"version":1,"state":"Updating","containers":{"a":{"env":{"containerID":%q,"values":%q}}}}`,
			r.pod().Status.ContainerStatuses[0].ContainerID, digest.Strings(request)))
	}
	startedWith("2")
	require.Equal(t, inplace.Recreate, r.plan().Verdict)
	startedWith("100m")
	require.Equal(t, inplace.Recreate, r.aim(labels("app: x")).plan().Verdict)
	r.aim().finish()
	require.Empty(t, r.restarted())
}

func TestALabelMayReturnToTheValueInItsSelector(t *testing.T) {
	r := running(t, requires("podAntiAffinity", matchesApp))
	r.options.Labels = map[string]string{"app": "x"}
	r.aim().finish()
	r.options.Labels = nil
	require.Equal(t, list(liveAppLine), changes(r.aim().plan()))
	require.Empty(t, r.plan().Notes)
}

func TestTheKubeletsOwnVersionDecides(t *testing.T) {
	lower := list(a(limits("memory: 96Mi")))
	r := running(t)
	for name, c := range map[string]struct {
		server, kubelet string
		to              []string
		want            inplace.Verdict
	}{
		"memory limit, old kubelet":     {"1.34", "v1.33.4", lower, inplace.Recreate},
		"first limit, old kubelet":      {"1.34", "v1.33.4", list(b(limits("memory: 1Gi"))), inplace.Recreate},
		"higher limit, old kubelet":     {"1.34", "v1.33.4", list(a(limits("memory: 1Gi"))), inplace.InPlace},
		"memory limit, new kubelet":     {"1.34", "v1.34.0", lower, inplace.InPlace},
		"memory limit, lookup fails":    {"1.34", "", lower, ""},
		"sidecar, old kubelet":          {"1.34", "v1.31.4", list(side(image("2"))), inplace.Recreate},
		"sidecar, four minors behind":   {"1.35", "v1.31.4", list(side(image("2"))), inplace.Recreate},
		"sidecar, the usual skew holds": {"1.35", "", list(side(image("2"))), inplace.InPlace},
	} {
		t.Run(name, func(t *testing.T) {
			down := errors.New("no node")
			updater := inplace.NewUpdater(r.Adapter, inplace.Options{Cluster: clusterOf(t, c.server), KubeletVersion: func(context.Context, string) (string, error) {
				if c.kubelet == "" {
					return "", down
				}
				return c.kubelet, nil
			}})
			plan, err := updater.Plan(r.ctx, r.pod(), newTarget(t, inplace.TargetOptions{}, c.to...))
			require.Equal(t, c.want, plan.Verdict)
			require.Equal(t, c.want == "", errors.Is(err, down))
		})
	}
	t.Run("memory limit, version not supplied", func(t *testing.T) {
		plan, err := inplace.PlanPod(r.pod(), newTarget(t, inplace.TargetOptions{}, lower...), r.Capabilities(), time.Time{})
		require.NoError(t, err)
		require.Equal(t, inplace.InPlace, plan.Verdict)
	})
	t.Run("a memory request restarts nothing on an old kubelet", func(t *testing.T) {
		const policy = "resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}]"
		from, to := newTarget(t, inplace.TargetOptions{}, a(policy)), newTarget(t, inplace.TargetOptions{}, a(policy), a("resources: {requests: {memory: 96Mi}}"))
		for kubelet, restarts := range map[string]bool{"1.32": false, "1.33": true} {
			cluster := clusterOf(t, "1.34")
			cluster.Kubelet = clusterOf(t, kubelet).Kubelet
			plan, err := inplace.Compare(from, to, cluster)
			require.NoError(t, err)
			require.Equal(t, restarts, plan.Disrupts())
		}
	})
	t.Run("nothing is written", func(t *testing.T) {
		r := newRig(t, fake.Options{Kubelet: fake.KubeletOptions{Version: "1.33"}}).start()
		r.aim(lower...).expect(inplace.NeedsRecreate, inplace.ReasonMemoryLimitLowered)
		require.Equal(t, list("get/"), r.requests())
	})
}

// The kubelet makes a start wait if the container had the same image name a short while ago.
func TestFiveRestartsInARowMeetNoBackOff(t *testing.T) {
	r := newRig(t, fake.Options{Kubelet: fake.KubeletOptions{Backoff: time.Minute}}).start()
	for n := 1; n <= 5; n++ {
		r.options.Restart = inplace.Restart{ID: fmt.Sprint(n), Containers: list("b")}
		r.aim().write()
		r.settle()
		require.True(t, r.truth("b").Running, "restart %d waits", n)
		r.finish()
	}
	require.Len(t, r.restarted(), 5)
	require.Equal(t, "1", r.truth("b").Content)
}
