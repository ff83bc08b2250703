package inplace_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

const (
	settingsVolume = `spec: {volumes: [{name: conf, configMap: {name: conf}}, {name: work, emptyDir: {}}]}`
	mountsSettings = `volumeMounts: [{name: conf, mountPath: /conf}]`
	pathSide       = "spec.initContainers[side]"
)

func checksum(value string) string { return annotate("checksum/config: " + value) }

func TestEachKeyHasAClass(t *testing.T) {
	restart, recreate, live := inplace.EffectRestart, inplace.EffectRecreate, inplace.EffectLive
	for _, c := range []struct {
		patch string
		keys  inplace.Keys
		want  inplace.Effect
	}{
		{patch: checksum("a"), want: restart},
		{patch: annotate("percona.com/configuration-hash: a"), want: restart},
		{patch: annotate("percona.com/last-applied-tls: a"), want: restart},
		{patch: labels("config-checksum: a"), want: restart},
		{patch: labels("pod-template-hash: a, controller-revision-hash: a"), keys: inplace.Keys{Unlisted: restart}, want: live},
		{patch: labels(`sidecar.istio.io/inject: "true"`), want: recreate},
		{patch: annotate("k8s.v1.cni.cncf.io/networks: a"), want: recreate},
		{patch: annotate("io.katacontainers.config.hypervisor.kernel: a"), want: recreate},
		{patch: annotate("co.elastic.apm/attach: a"), want: recreate},
		{patch: annotate("example.com/x: a"), want: live},
		{patch: annotate("example.com/x: a"), keys: inplace.Keys{Unlisted: restart}, want: restart},
		{patch: annotate("example.com/x: a"), keys: inplace.Keys{Unlisted: recreate}, want: recreate},
		{patch: annotate("prometheus.io/path: a"), keys: inplace.Keys{Unlisted: restart}, want: live},
		{patch: annotate("example.com/x: a"), keys: inplace.Keys{Unlisted: restart, Live: list("example.com/*")}, want: live},
		{patch: annotate("example.com/x: a"), keys: inplace.Keys{Live: list("*"), Restart: list("*/x")}, want: restart},
		{patch: checksum("a"), keys: inplace.Keys{Live: list("checksum/*")}, want: live},
		{patch: checksum("a"), keys: inplace.Keys{Restart: list("*"), Recreate: list("checksum/*")}, want: recreate},
		{patch: annotate("kubectl.kubernetes.io/restartedAt: a"), keys: inplace.Keys{Live: list("*"), Restart: list("*")}, want: recreate},
	} {
		options := inplace.TargetOptions{Keys: c.keys}
		plan, err := inplace.Compare(newTarget(t, options), newTarget(t, options, c.patch), clusterOf(t, "1.34"))
		require.NoError(t, err)
		got := live
		if plan.Verdict == inplace.Recreate {
			got = recreate
		} else if len(plan.Restarts) > 0 {
			got = restart
		}
		require.Equal(t, c.want, got, "%s with %+v", c.patch, c.keys)
	}
}

func TestBadKeysAreRefused(t *testing.T) {
	for want, keys := range map[string]inplace.Keys{
		`Keys.Unlisted "NextRun"`: {Unlisted: inplace.EffectNextRun}, `"a, b"`: {Restart: list("a, b")}, `pattern ""`: {Live: list("")},
	} {
		_, err := inplace.NewTarget(template(t), inplace.TargetOptions{Keys: keys})
		require.ErrorContains(t, err, want)
	}
}

func TestAPlanEndsAsANewPodWouldBe(t *testing.T) {
	sum, all := list(checksum("a")), list("side", "a", "b")
	const written, settings = "metadata.annotations[checksum/config] Live MetadataChanged", " Restart SettingsChanged"
	restartAll := list(written, pathA+settings, pathB+settings, pathSide+settings)
	with := func(change string) []string {
		return list(written, pathA+settings, pathB+settings, change+" Recreate SettingsReadOnce", pathSide+settings)
	}
	initReads := with("spec.initContainers[init]")
	const writesFiles = `envFrom: [{secretRef: {name: s}}], volumeMounts: [{name: work, mountPath: /work}]`
	prepares := list(settingsVolume, side(writesFiles+", startupProbe: {exec: {command: [ready]}}"))
	sidecarReads := list(written, pathA+settings, pathB+settings, pathSide+" Recreate SettingsReadOnce", pathSide+settings)
	shm := list(spec("volumes: [{name: shm, emptyDir: {medium: Memory}}]"), b(limits("memory: 64Mi")), side(limits("memory: 64Mi")), initial(limits("memory: 64Mi")))
	for _, c := range []planCase{
		{name: "a checksum", to: sum, want: restartAll, restarts: all},
		{name: "one that is removed", from: sum, to: list(checksum("null")), want: restartAll, restarts: all},
		{name: "with an image", to: append(sum, a(image("2"))), want: list(written, pathA+".image Restart ImageChanged", pathB+settings, pathSide+settings), restarts: all},
		{name: "with a value that an env var reads", from: list(a(readsAppLabel)), to: append(sum, labels("app: x")), restarts: all,
			want: list(written, liveAppLine, pathA+settings, pathB+settings, pathSide+settings)},
		{name: "an init container mounts it", from: list(settingsVolume, initial(mountsSettings)), to: sum, want: initReads},
		{name: "in a projected volume", from: list(spec("volumes: [{name: conf, projected: {sources: [{secret: {name: s}}]}}]"), initial(mountsSettings)), to: sum, want: initReads},
		{name: "in envFrom", from: list(initial("envFrom: [{configMapRef: {name: c}}]")), to: sum, want: initReads},
		{name: "in an env var", from: list(initial("env: [{name: X, valueFrom: {secretKeyRef: {name: s, key: k}}}]")), to: sum, want: initReads},
		{name: "by option", from: list(settingsVolume, initial(mountsSettings)), to: sum, options: inplace.TargetOptions{Accept: inplace.Accept{InitNotRun: true}}, want: restartAll, restarts: all},
		{name: "an init container has other volumes", from: list(settingsVolume, initial("volumeMounts: [{name: work, mountPath: /work}]")), to: sum, want: restartAll, restarts: all},
		{name: "a sidecar prepares files", from: prepares, to: sum, want: sidecarReads},
		{name: "and goes first", from: prepares, to: sum, options: inplace.TargetOptions{Priorities: map[string]int{"side": 1}}, want: restartAll, restarts: all},
		{name: "but not ahead of all", from: prepares, to: sum, options: inplace.TargetOptions{Priorities: map[string]int{"side": 1, "a": 2}}, want: sidecarReads},
		{name: "nobody waits for it", from: list(settingsVolume, side(writesFiles)), to: sum, want: restartAll, restarts: all},
		{name: "an outside store", from: list(spec("volumes: [{name: v, csi: {driver: secrets-store.csi.k8s.io}}]")), to: sum, want: append(restartAll[:4:4], "spec.volumes[v] Recreate SettingsReadOnce")},
		{name: "no restart is safe", from: list(spec("restartPolicy: Never")), to: sum, want: list(written, pathA+" Recreate RestartPolicy", pathB+" Recreate RestartPolicy", pathSide+settings)},
		{name: "the caller's label", options: inplace.TargetOptions{Labels: map[string]string{"checksum": "a"}}, want: list("metadata.labels[checksum] Live MetadataChanged")},
		{name: "that the caller lists", options: inplace.TargetOptions{Labels: map[string]string{"x": "a"}, Keys: inplace.Keys{Recreate: list("x")}}, want: list("metadata.labels[x] Recreate RecreateKey")},
		{name: "a memory volume", from: shm, to: list(a(limits("memory: 256Mi"))), want: list(pathA+".resources.limits.memory Live ResourcesChanged", "spec.volumes[shm] Recreate MemoryVolume")},
	} {
		t.Run(c.name, c.run)
	}
}

// ids returns those of the containers that run.
func (r *rig) ids() []string { return list(r.truth("side").ID, r.truth("a").ID, r.truth("b").ID) }

func (r *rig) requireAllReplaced(before []string) {
	r.t.Helper()
	for _, id := range r.ids() {
		require.NotContains(r.t, before, id)
	}
}

func TestNewSettingsRestartEachContainerOnce(t *testing.T) {
	for name, more := range map[string][]string{"alone": nil, "with an image": list(a(image("2"))), "with a resize that restarts": list(a(cpu("200m")))} {
		t.Run(name, func(t *testing.T) {
			eachGating(t, func(t *testing.T, r *rig, begin func(...string)) {
				begin(settingsVolume, a(mountsSettings+", "+restartsForCPU))
				r.aim(append(more, checksum("a"))...).finishesTruly()
				require.ElementsMatch(t, list("side", "a", "b"), r.restarted())
				require.NotContains(t, r.pod().Annotations[progressKey], "settings")
			})
		})
	}
}

func TestTheKubeletGetsTimeToRefreshTheFiles(t *testing.T) {
	eachGating(t, func(t *testing.T, r *rig, begin func(...string)) {
		// An agent that has nothing to do makes no difference.
		r.options.StaleEnv = inplace.StaleEnvAgent
		begin(settingsVolume, a(mountsSettings))
		wait := inplace.ReasonGracePeriod
		if len(r.pod().Spec.ReadinessGates) == 0 {
			wait = inplace.ReasonSettling
		}
		for _, sum := range list("a", "b") {
			r.aim(checksum(sum)).reaches(inplace.Waiting, wait)
			require.Equal(t, sum, r.pod().Annotations["checksum/config"], "this write has the kubelet look at the volumes")
			r.pass(900 * time.Millisecond)
			r.expect(inplace.Waiting, wait)
		}
		require.Empty(t, r.restarted())
		r.finishesTruly()
		require.Len(t, r.restarted(), 3)
	})
}

func TestARestartForSettingsIsNotLost(t *testing.T) {
	for name, between := range map[string]func(r *rig){
		"the image that would have brought it goes back unseen": func(r *rig) {
			r.aim(checksum("a"), a(image("2"))).send()
			r.aim(checksum("a")).sendAhead()
		},
		"the checksum goes back": func(r *rig) {
			r.aim(checksum("a")).reaches(inplace.Waiting, inplace.ReasonGracePeriod)
			r.aim()
		},
		"someone else has written the checksum": func(r *rig) {
			r.patch(checksum("a"))
			r.aim(checksum("a"))
		},
		"admission undoes the new names for a while": func(r *rig) {
			remove := r.Admit(func(admission fake.Admission) error {
				admission.Pod.Spec.Containers[0].Image, _, _ = strings.Cut(admission.Pod.Spec.Containers[0].Image, "@")
				return nil
			})
			r.aim(checksum("a")).reaches(inplace.Stalled, inplace.ReasonChangeDropped)
			remove()
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := running(t, settingsVolume, a(mountsSettings))
			before := r.ids()
			between(r)
			r.finishesTruly()
			r.requireAllReplaced(before)
		})
	}
}

func TestGoodSettingsReachACrashLoopWithoutWaitingForItsBackOff(t *testing.T) {
	r := running(t)
	r.aim(checksum("bad")).send()
	// The fake knows no settings, so the name that came with the bad ones stands for them.
	require.NoError(t, r.Kubelet().SetImage(r.pod().Spec.Containers[0].Image, fake.Image{Content: "1", Crashes: true}))
	r.reaches(inplace.Stalled, inplace.ReasonContainerCrashed)
	for range 10 {
		r.pass(31 * time.Second)
		r.reconcile()
	}
	next := strings.Replace(r.pod().Spec.Containers[0].Image, "1@", "1-restart-2@", 1)
	require.NoError(t, r.Kubelet().SetImage(next, fake.Image{Content: "1"}))
	require.Less(t, r.aim(checksum("good")).finishesTruly(), 30*time.Second)
}

func TestSettingsLeaveAnInjectedContainerAlone(t *testing.T) {
	r := newRig(t, fake.Options{})
	r.Admit(func(admission fake.Admission) error {
		if admission.Old == nil {
			admission.Pod.Spec.Containers = append(admission.Pod.Spec.Containers, corev1.Container{Name: "mesh", Image: "hub/mesh:1"})
		}
		return nil
	})
	r.start().aim(checksum("a")).finish()
	require.ElementsMatch(t, list("side", "a", "b"), r.restarted())
}

func TestSettingsNeedANewPodWhereNoRestartByDigestIsPossible(t *testing.T) {
	r := running(t, b(image("local")))
	r.aim(checksum("a")).expect(inplace.NeedsRecreate, inplace.ReasonNoDigest)
	require.Empty(t, r.writesSent())
}

func TestSettingsReachAContainerThatIsUnready(t *testing.T) {
	r := running(t)
	r.aim(a(image("unready"))).endsAs(inplace.Stalled, inplace.ReasonContainerNotReady)
	for _, sum := range list("bad", "good") {
		before := r.ids()
		r.aim(a(image("unready")), checksum(sum)).run()
		r.requireAllReplaced(before)
	}
}

func TestAnImageThatAnotherHasWrittenIsNotPinnedToTheOldContent(t *testing.T) {
	r := running(t)
	r.patch(a(image("bad")))
	r.settle()
	r.aim(a(image("bad")), checksum("a")).endsAs(inplace.Stalled, inplace.ReasonImagePullFailed)
	require.Equal(t, "hub/app:bad", r.pod().Spec.Containers[0].Image)
}

func TestWhatAdmissionGivesEveryPodAsksForNoNewOne(t *testing.T) {
	const networks = "k8s.v1.cni.cncf.io/networks"
	r := newRig(t, fake.Options{})
	r.Admit(func(admission fake.Admission) error {
		if pod := admission.Pod; admission.Old == nil {
			pod.Annotations[networks] += ", mesh"
			pod.Spec.InitContainers[0].Image = "mirror.test/init:1"
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "mesh", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}})
		}
		return nil
	})
	r.start(annotate(networks+": a"), b(limits("memory: 64Mi")), side(limits("memory: 64Mi")), initial(limits("memory: 64Mi")))
	r.target = r.aim(a(limits("memory: 256Mi"))).target.Enforced()
	require.Equal(t, inplace.InPlace, r.plan().Verdict)
	require.Equal(t, list("spec.volumes[mesh] VolumeKeepsSize"), notes(r.plan()))

	for _, change := range list(annotate("linkerd.io/inject: enabled"), initial(`image: "hub/init:2"`)) {
		r.target = r.aim(change).target.Enforced()
		require.Equal(t, inplace.Recreate, r.plan().Verdict, change)
	}
}
