package inplace_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

type planCase struct {
	name string
	// from patches the base template, and to patches from.
	from, to []string
	// version ends in g if the resize gate is on before its time.
	version  string
	options  inplace.TargetOptions
	want     []string
	restarts []string
}

const (
	pathA, pathB = "spec.containers[a]", "spec.containers[b]"
	tolerates    = `{key: k, operator: Exists, effect: NoExecute`
)

func imageCases() []planCase {
	restartsA := list(pathA + ".image Restart ImageChanged")
	return []planCase{
		{name: "nothing"},
		{name: "tag", to: list(a(image("2"))), want: restartsA, restarts: list("a")},
		{name: "registry", to: list(a(`image: "other.test/hub/app:1"`)), want: restartsA, restarts: list("a")},
		{name: "repository", to: list(a(`image: "hub/other:1"`)), want: restartsA, restarts: list("a")},
		{name: "towards a tag with no pull policy", from: list(a("image: nginx")), to: list(a(`image: "nginx:1.27"`)), want: restartsA, restarts: list("a")},
		{name: "towards latest with no pull policy", from: list(a(`image: "nginx:1.27"`)), to: list(a("image: nginx")), want: restartsA, restarts: list("a")},
		{name: "two images and a sidecar", to: list(b(image("2")), a(image("3")), side(image("2"))), restarts: list("side", "a", "b"), want: list(
			pathA+".image Restart ImageChanged", pathB+".image Restart ImageChanged", "spec.initContainers[side].image Restart ImageChanged")},
		{name: "sidecar on 1.32", version: "1.32", to: list(side(image("2"))), want: list("spec.initContainers[side].image Restart ImageChanged"), restarts: list("side")},
		{name: "sidecar on 1.31", version: "1.31", to: list(side(image("2"))), want: list("spec.initContainers[side].image Recreate KubeletTooOld")},
		{name: "init container", to: list(initial(image("2"))), want: list("spec.initContainers[init].image Recreate InitImageChanged")},
		{name: "init container by option", to: list(initial(image("2"))), options: inplace.TargetOptions{Accept: inplace.Accept{InitNotRun: true}},
			want: list("spec.initContainers[init].image NextRun InitImageChanged")},
		{name: "under Never", from: list(spec("restartPolicy: Never")), to: list(a(image("2"))), want: list(pathA + ".image Recreate RestartPolicy")},
		{name: "resize that restarts under OnFailure", from: list(spec("restartPolicy: OnFailure"), a(restartsForCPU)), to: list(a(cpu("200m"))),
			want: list(pathA + ".resources.requests.cpu Recreate RestartPolicy")},
		{name: "sidecar of a pod under Never", from: list(spec("restartPolicy: Never")), to: list(side(image("2"))),
			want: list("spec.initContainers[side].image Restart ImageChanged"), restarts: list("side")},
		{name: "pull policy", to: list(a("imagePullPolicy: Always")), want: list(pathA + ".imagePullPolicy Recreate ImmutableField")},
	}
}

func fixedCases() []planCase {
	return []planCase{
		{name: "defaults written out", to: list(
			spec("dnsPolicy: ClusterFirst, restartPolicy: Always, securityContext: {}, terminationGracePeriodSeconds: 30, hostNetwork: false, volumes: []"),
			a("imagePullPolicy: IfNotPresent, terminationMessagePolicy: File, env: []"), b("resources: {limits: {}}"))},
		{name: "quantity spelling", from: list(a(cpu("2"))), to: list(a("resources: {requests: {cpu: 2000m, memory: 67108864}}"))},
		{name: "implied request written out", from: list(b("resources: {limits: {cpu: 1}}")), to: list(b(cpu("1")))},
		{name: "zero that means something", to: list(spec("terminationGracePeriodSeconds: 0, automountServiceAccountToken: false"), a("securityContext: {runAsUser: 0}")), want: list(
			"spec.automountServiceAccountToken Recreate ImmutableField", pathA+".securityContext Recreate ImmutableField", "spec.terminationGracePeriodSeconds Recreate ImmutableField")},
		{name: "fields that our types lack", to: list(spec("future: false"), a("future: {}")), want: list(pathA+".future Recreate ImmutableField", "spec.future Recreate ImmutableField")},
		{name: "several blocking fields beside an image", to: list(spec("volumes: [{name: v}]"), a("args: [x], "+image("2"))), want: list(
			pathA+".args Recreate ImmutableField", pathA+".image Restart ImageChanged", "spec.volumes Recreate ImmutableField")},
		{name: "container added", to: list(spec("containers: [{name: c, image: c}]")), want: list("spec.containers[c] Recreate ImmutableField")},
		{name: "container removed", to: list(b("$patch: delete")), want: list(pathB + " Recreate ImmutableField")},
		{name: "always recreate", to: list(labels("x: z")), options: inplace.TargetOptions{Policy: inplace.AlwaysRecreate}, want: list("metadata.labels[x] Recreate Policy")},
		{name: "always recreate, with only a revision label", options: inplace.TargetOptions{Policy: inplace.AlwaysRecreate, Labels: map[string]string{"rev": "2"}},
			want: list("metadata.labels[rev] Live MetadataChanged")},
		{name: "in place only", to: list(a("args: [x]")), options: inplace.TargetOptions{Policy: inplace.InPlaceOnly}, want: list(pathA + ".args Recreate ImmutableField")},
	}
}

func metadataCases() []planCase {
	const appArmor = "container.apparmor.security.beta.kubernetes.io/a"
	label := "metadata.labels[app] Live MetadataChanged"
	return []planCase{
		{name: "label changed", to: list(labels("app: other")), want: list(label)},
		{name: "last label removed", to: list(labels("app: null")), want: list(label)},
		{name: "empty label added", to: list(labels(`x: ""`)), want: list("metadata.labels[x] Live MetadataChanged")},
		{name: "annotations", from: list(annotate("p: a, q: a")), to: list(annotate("p: null, q: b, r: c")), want: list(
			"metadata.annotations[p] Live MetadataChanged", "metadata.annotations[q] Live MetadataChanged", "metadata.annotations[r] Live MetadataChanged")},
		{name: "our own keys", to: list(annotate(stampKey + ": x, " + progressKey + ": x"))},
		{name: "restartedAt", to: list(annotate("kubectl.kubernetes.io/restartedAt: now")), want: list("metadata.annotations[kubectl.kubernetes.io/restartedAt] Recreate RecreateKey")},
		{name: "AppArmor", to: list(annotate(appArmor + ": unconfined")), want: list("metadata.annotations[" + appArmor + "] Recreate RecreateKey")},
		{name: "a listed key", to: list(labels("app: x")), options: inplace.TargetOptions{Keys: inplace.Keys{Recreate: list("app")}}, want: list("metadata.labels[app] Recreate RecreateKey")},

		{name: "env reads it", from: list(b(readsAppLabel)), to: list(labels("app: x")), want: list(label, pathB+".env[APP] Recreate StaleEnv")},
		{name: "env reads another", from: list(b(readsAppLabel)), to: list(labels("x: z")), want: list("metadata.labels[x] Live MetadataChanged")},
		{name: "its reader restarts anyway", from: list(b(readsAppLabel)), to: list(labels("app: x"), b(image("2"))),
			want: list(label, pathB+".image Restart ImageChanged"), restarts: list("b")},
		{name: "one of two readers restarts", from: list(a(readsAppLabel), b(readsAppLabel)), to: list(labels("app: x"), b(image("2"))),
			want: list(label, pathA+".env[APP] Recreate StaleEnv", pathB+".image Restart ImageChanged")},
		{name: "stale value accepted", from: list(b(readsAppLabel)), to: list(labels("app: x")), options: inplace.TargetOptions{StaleEnv: inplace.StaleEnvIgnore},
			want: list(label, pathB+".env[APP] NextRun StaleEnv")},
		{name: "reader restarted", from: list(b(readsAppLabel)), to: list(labels("app: x")), options: inplace.TargetOptions{StaleEnv: inplace.StaleEnvRestart},
			want: list(label, pathB+".env[APP] Restart StaleEnv"), restarts: list("b")},
		{name: "an init container reads it", from: list(initial(readsAppLabel)), to: list(labels("app: x")), options: inplace.TargetOptions{StaleEnv: inplace.StaleEnvRestart},
			want: list(label, "spec.initContainers[init].env[APP] Recreate StaleEnv")},
		{name: "env reads a resource", from: list(b(readsCPUOfA)), to: list(a(cpu("200m"))), want: list(
			pathA+".resources.requests.cpu Live ResourcesChanged", pathB+".env[CPU] Recreate StaleEnv")},
	}
}

func specCases() []planCase {
	tolerations := func(items ...string) []string { return list(spec("tolerations: [" + strings.Join(items, ",") + "]")) }
	deadline := func(seconds string) []string { return list(spec("activeDeadlineSeconds: " + seconds)) }
	changed := list("spec.tolerations[k:NoExecute] Live TolerationChanged")
	return []planCase{
		{name: "toleration added", to: tolerations(tolerates + "}"), want: changed},
		{name: "toleration seconds", from: tolerations(tolerates + "}"), to: tolerations(tolerates + ", tolerationSeconds: 0}"), want: changed},
		{name: "tolerations reordered and repeated", from: tolerations("{key: p}", "{key: q}"), to: tolerations("{key: q}", "{key: p, operator: Equal}", "{key: q}")},
		{name: "toleration removed", from: tolerations("{key: p, value: v}"), to: tolerations(), want: list("spec.tolerations[p=v] Recreate TolerationRemoved")},
		{name: "toleration with an unknown field", to: tolerations(tolerates + ", future: x}"), want: append(list("spec.tolerations Recreate ImmutableField"), changed...)},
		{name: "deadline set", to: deadline("600"), want: list("spec.activeDeadlineSeconds Live DeadlineLowered")},
		{name: "deadline lowered", from: deadline("900"), to: deadline("600"), want: list("spec.activeDeadlineSeconds Live DeadlineLowered")},
		{name: "deadline raised", from: deadline("600"), to: deadline("900"), want: list("spec.activeDeadlineSeconds Recreate DeadlineRaised")},
		{name: "deadline removed", from: deadline("600"), to: deadline("null"), want: list("spec.activeDeadlineSeconds Recreate DeadlineRaised")},
	}
}

func resizeCases() []planCase {
	const request, limit = pathA + ".resources.requests.cpu ", pathA + ".resources.limits.memory "
	more, lower := list(a(cpu("200m"))), list(a("resources: {limits: {memory: 96Mi}}"))
	const equal = "resources: {requests: null, limits: {cpu: 100m, memory: 64Mi}}"
	guaranteed := list(a(equal), b("resources: {limits: {cpu: 100m, memory: 64Mi}}"), side("resources: {limits: {cpu: 100m, memory: 64Mi}}"),
		initial("resources: {limits: {cpu: 100m, memory: 64Mi}}"))
	return []planCase{
		{name: "CPU", to: more, want: list(request + "Live ResourcesChanged")},
		{name: "CPU through the pod", version: "1.30g", to: more, want: list(request + "Live ResourcesChanged")},
		{name: "CPU under RestartContainer", from: list(a(restartsForCPU)), to: more, want: list(request + "Restart ResourcesChanged"), restarts: list("a")},
		{name: "memory beside RestartContainer for CPU", from: list(a(restartsForCPU)), to: lower, want: list(limit + "Live ResourcesChanged")},
		{name: "a memory request under RestartContainer on 1.32", version: "1.32g", to: list(a("resources: {requests: {memory: 96Mi}}")),
			from: list(a("resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}]")), want: list(pathA + ".resources.requests.memory Live ResourcesChanged")},
		{name: "limits only", from: guaranteed, to: list(a("resources: {limits: {cpu: 200m}}")), want: list(
			pathA+".resources.limits.cpu Live ResourcesChanged", request+"Live ResourcesChanged")},
		{name: "QoS", from: guaranteed, to: list(a(cpu("50m"))), want: list(request + "Recreate QoSChanged")},
		{name: "no endpoint", version: "1.32", to: more, want: list(request + "Recreate ResizeUnsupported")},
		{name: "ignored", version: "1.32", to: append(list(b(image("2"))), more...), options: inplace.TargetOptions{IgnoreResources: true},
			want: list(request+"Ignored ResourcesChanged", pathB+".image Restart ImageChanged"), restarts: list("b")},
		{name: "limit removed", to: list(a("resources: {limits: null}")), want: list(limit + "Recreate ResourceRemoved")},
		{name: "request removed under its limit", to: list(a("resources: {requests: {memory: null}}")), want: list(pathA + ".resources.requests.memory Live ResourcesChanged")},
		{name: "memory limit lowered on 1.32", version: "1.32g", to: lower, want: list(limit + "Live ResourcesChanged")},
		{name: "memory limit lowered on 1.33", version: "1.33", to: lower, want: list(limit + "Recreate MemoryLimitLowered")},
		{name: "memory limit raised on 1.33", version: "1.33", to: list(a("resources: {limits: {memory: 1Gi}}")), want: list(limit + "Live ResourcesChanged")},
		{name: "first request", to: list(b(cpu("10m"))), want: list(pathB + ".resources.requests.cpu Live ResourcesChanged")},
		{name: "first request through the pod", version: "1.31g", to: list(b(cpu("10m"))), want: list(pathB + ".resources.requests.cpu Recreate ResizeUnsupported")},
		{name: "sidecar", to: list(side(cpu("10m"))), want: list("spec.initContainers[side].resources.requests.cpu Live ResourcesChanged")},
		{name: "sidecar on 1.32", version: "1.32g", to: list(side(cpu("10m"))), want: list("spec.initContainers[side].resources.requests.cpu Recreate ResizeUnsupported")},
		{name: "init container", to: list(initial(cpu("10m"))), want: list("spec.initContainers[init].resources.requests.cpu Recreate ResizeUnsupported")},
		{name: "Windows", from: list(spec("os: {name: windows}")), to: more, want: list(request + "Recreate ResizeUnsupported")},
		{name: "pod-level resources", from: list(spec("resources: {limits: {cpu: 2}}")), to: more, want: list(request + "Recreate ResizeUnsupported")},
		{name: "beside a resource claim", from: list(spec("resourceClaims: [{name: gpu, resourceClaimName: gpu}]"), b("resources: {claims: [{name: gpu}]}")),
			to: more, want: list(request + "Recreate ResizeUnsupported")},
		{name: "GPU", to: list(a("resources: {limits: {example.test/gpu: 1}}")), want: list(pathA + ".resources Recreate ImmutableField")},
		{name: "resize policy", to: list(a(restartsForCPU)), want: list(pathA + ".resizePolicy Recreate ImmutableField")},
	}
}

// Each case is judged twice, with no pod and on a live one. If it is in place, it is then carried
// out: the fake shares no rule with the planner, and has to accept every write.
func TestPlansAreRightAndCanBeCarriedOut(t *testing.T) {
	groups := map[string][]planCase{"image": imageCases(), "fixed": fixedCases(), "metadata": metadataCases(), "spec": specCases(), "resize": resizeCases()}
	for group, cases := range groups {
		for _, c := range cases {
			t.Run(group+"/"+c.name, c.run)
		}
	}
}

func (c planCase) run(t *testing.T) {
	version, gate := strings.CutSuffix(cmp.Or(c.version, "1.34"), "g")
	options := fake.Options{Version: version}
	if gate {
		options.ResizeGate = ptr.To(true)
	}
	r := newRig(t, options).start(c.from...)
	from := r.target
	r.options = c.options
	r.aim(c.to...)

	cluster := clusterOf(t, version)
	if gate && version < "1.32" {
		cluster.Resize = inplace.ResizeThroughPod
	} else if gate {
		cluster.Resize = inplace.ResizeSubresource
	}
	compared, err := inplace.Compare(from, r.target, cluster)
	require.NoError(t, err)
	live, err := r.updater.Plan(r.ctx, r.pod(), r.target)
	require.NoError(t, err)

	verdict, phase := inplace.UpToDate, inplace.Done
	switch {
	case !slices.ContainsFunc(c.want, func(line string) bool { return strings.Contains(line, " Recreate ") }):
		if len(c.want) > 0 {
			verdict = inplace.InPlace
		}
	case c.options.Policy == inplace.InPlaceOnly:
		verdict, phase = inplace.Blocked, inplace.BlockedByPolicy
	default:
		verdict, phase = inplace.Recreate, inplace.NeedsRecreate
	}
	for _, plan := range []inplace.Plan{compared, live} {
		require.Equal(t, c.want, changes(plan))
		require.Equal(t, verdict, plan.Verdict)
		require.Equal(t, append([]string{}, c.restarts...), plan.Restarts)
		require.Equal(t, verdict == inplace.Recreate || len(c.restarts) > 0, plan.Disrupts())
	}

	r.TakeRequests()
	require.Equal(t, phase, r.run().Phase)
	require.ElementsMatch(t, c.restarts, r.restarted())
	requests := r.requests()
	if verdict != inplace.InPlace {
		require.Empty(t, slices.DeleteFunc(requests, func(r string) bool { return r == "get/" }), "only the node may be read")
		return
	}
	require.NotContains(t, strings.Join(requests, ","), "refused")
	require.Equal(t, len(c.restarts) > 0, slices.Contains(requests, "patch/status"), "only a restart drains")
	again, err := r.updater.Plan(r.ctx, r.pod(), r.target)
	require.NoError(t, err)
	require.Equal(t, inplace.UpToDate, again.Verdict)
}

func TestAPlanPrintsForPeople(t *testing.T) {
	from := newTarget(t, inplace.TargetOptions{}, a(`image: "nginx:1.27"`))
	plan, err := inplace.Compare(from, newTarget(t, inplace.TargetOptions{}, a("image: nginx"), annotate("token: secret"), labels("app: null")), clusterOf(t, "1.34"))
	require.NoError(t, err)
	require.Equal(t, `InPlace, restarting a
  metadata.annotations[token]: added (Live, MetadataChanged)
  metadata.labels[app]: "db" → none (Live, MetadataChanged)
  spec.containers[a].image: nginx:1.27 → nginx; the pod keeps its pull policy IfNotPresent (Restart, ImageChanged)`, plan.String())
}

func TestAnUnknownCapabilityIsAnErrorOnlyWhereItDecides(t *testing.T) {
	v := func(version string) inplace.Cluster { return inplace.Cluster{Version: clusterOf(t, version).Version} }
	throughPod := v("1.34")
	throughPod.Resize = inplace.ResizeThroughPod
	for name, c := range map[string]struct {
		cluster inplace.Cluster
		to      []string
		verdict inplace.Verdict
		err     string
	}{
		"image":                     {to: list(a(image("2"))), verdict: inplace.InPlace},
		"resize":                    {to: list(a(cpu("1"))), err: "Cluster.Resize"},
		"resize with no version":    {cluster: inplace.Cluster{Resize: inplace.ResizeSubresource}, to: list(a(cpu("1"))), err: "Cluster.Version"},
		"alpha resize on 1.34":      {cluster: throughPod, to: list(a(cpu("1"))), err: "1.27 to 1.31"},
		"resize beside a volume":    {to: list(a(cpu("1")), spec("volumes: [{name: v}]")), verdict: inplace.Recreate},
		"sidecar":                   {cluster: v("1.34"), to: list(side(image("2"))), err: "KubeletVersion"},
		"sidecar on an old server":  {cluster: v("1.31"), to: list(side(image("2"))), verdict: inplace.Recreate},
		"sidecar beyond every skew": {cluster: v("1.35"), to: list(side(image("2"))), verdict: inplace.InPlace},
	} {
		t.Run(name, func(t *testing.T) {
			plan, err := inplace.Compare(newTarget(t, inplace.TargetOptions{}), newTarget(t, inplace.TargetOptions{}, c.to...), c.cluster)
			require.Equal(t, c.verdict, plan.Verdict)
			if c.err == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, c.err)
			}
		})
	}
}
