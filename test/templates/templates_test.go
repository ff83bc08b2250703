package templates_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/prepull"
	"github.com/podupdate/podupdate/internal/podview"
)

const (
	newTier     = "metadata: {labels: {tier: two}}"
	tierField   = `fieldRef: {fieldPath: "metadata.labels['tier']"}`
	labelVolume = `spec: {volumes: [{name: info, downwardAPI: {items: [{path: tier, ` + tierField + `}, {path: dir/name, fieldRef: {fieldPath: metadata.name}}]}}]}`
)

type codes = []inplace.Reason

func initial(fields string) string {
	return "spec: {initContainers: [{name: init, " + fields + "}]}"
}

func restart(n int) inplace.Restart {
	return inplace.Restart{ID: strconv.Itoa(n), Containers: []string{"app"}}
}

func TestALimitThatRoundsToTheSameValueGoesInPlace(t *testing.T) {
	s := start(t, 33, app(pulled("v1")+`, resources: {requests: {cpu: 10m}, limits: {cpu: 500m}},
    env: [{name: GOMAXPROCS, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1}}}]`))
	require.Equal(t, "1", s.env("GOMAXPROCS"))
	require.Empty(t, s.update(app("resources: {limits: {cpu: 900m}}")))
	require.Zero(t, s.restarts())

	s.options.Restart = restart(1)
	s.update()
	require.Equal(t, "1", s.env("GOMAXPROCS"), "a new container reads the same")
	s.refuses(inplace.ReasonStaleEnv, app("resources: {limits: {cpu: 1100m}}"))
}

func TestASubPathDoesNotFollowItsVolume(t *testing.T) {
	s := start(t, 29, labelVolume, app(`env: [{name: FILE, value: tier}], volumeMounts: [{name: info, mountPath: /whole},
    {name: info, mountPath: /file, subPath: tier}, {name: info, mountPath: /expr, subPathExpr: "$(FILE)"}, {name: info, mountPath: /dir, subPath: dir}]`))
	require.Equal(t, "pod", s.sh("cat /dir/name"))
	s.refuses(inplace.ReasonStaleEnv, newTier)

	s.options.StaleEnv = inplace.StaleEnvIgnore
	s.update()
	s.Eventually("the volume's refresh", func() bool { return s.sh("cat /whole/tier") == "two" })
	require.Equal(t, "oneone", s.sh("cat /file /expr"))
	s.Eventually("the mounted directory to be emptied", func() bool { return s.sh("test -e /dir/name || echo gone") == "gone" })
}

func TestARestartBringsTheNewValueToASubPath(t *testing.T) {
	s := start(t, 29, labelVolume, app(pulled("v1")+", volumeMounts: [{name: info, mountPath: /file, subPath: tier}]"))
	s.update(newTier, app(pulled("v2")))
	require.Equal(t, "two", s.sh("cat /file"))

	s.options.StaleEnv = inplace.StaleEnvRestart
	s.update("metadata: {labels: {tier: three}}")
	require.Equal(t, "three", s.sh("cat /file"))
	require.Equal(t, 2, s.restarts())
}

func TestAffinityKeepsTheLabelOfCreation(t *testing.T) {
	s := start(t, 31, `spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
    [{topologyKey: kubernetes.io/hostname, labelSelector: {}, matchLabelKeys: [tier]}]}}}`)
	s.refuses(inplace.ReasonAffinityLabel, newTier)

	s.options.Labels = map[string]string{"tier": "two"}
	require.Equal(t, codes{inplace.NoteSelectorKeepsValue}, s.update())
	term := s.pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0]
	require.Equal(t, []string{"one"}, term.LabelSelector.MatchExpressions[0].Values)
	require.Equal(t, "two", s.pod.Labels["tier"])
}

func TestAMemoryVolumeKeepsItsSize(t *testing.T) {
	s := start(t, 33, "spec: {volumes: [{name: shm, emptyDir: {medium: Memory}}]}",
		app("resources: {requests: {memory: 16Mi}, limits: {memory: 64Mi}}, volumeMounts: [{name: shm, mountPath: /shm}]"))
	s.refuses(inplace.ReasonMemoryVolume, app("resources: {limits: {memory: 128Mi}}"))
	s.options.Accept.VolumeSize = true
	require.Equal(t, codes{inplace.NoteVolumeKeepsSize}, s.update())
	require.Regexp(t, `/shm tmpfs \S*size=65536k`, s.sh("cat /proc/mounts"))
}

func TestAnInitContainerDoesNotRunAgain(t *testing.T) {
	const mount = ", volumeMounts: [{name: work, mountPath: /work}]"
	s := start(t, 29, "spec: {volumes: [{name: work, emptyDir: {}}]}", app(image("v1")+mount),
		initial(image("v1")+mount+`, command: [sh, -c, "cat /version >>/work/runs"], env: [{name: TIER, valueFrom: {`+tierField+`}}]`))
	s.options.Labels = map[string]string{"tier": "two"}
	s.refuses(inplace.ReasonInitImageChanged, app(image("v2")), initial(image("v2")))
	s.options.Accept.InitNotRun = true
	require.Equal(t, codes{inplace.NoteInitDoesNotRun}, s.update())
	require.Equal(t, "v2\nv1", s.sh("cat /version /work/runs"))
}

func TestAnInitContainersSizeCanBeLeft(t *testing.T) {
	size := func(cpu string) string { return "resources: {requests: {cpu: " + cpu + "}}" }
	s := start(t, 33, app(size("10m")), initial(image("v1")+", command: [cat, /version], "+size("10m")))
	if s.Minor < 36 {
		s.refuses(inplace.ReasonResizeUnsupported, app(size("20m")), initial(size("20m")))
	}
	s.options.IgnoreInitResources = true
	s.update(app(size("20m")), initial(size("20m")))
	require.Equal(t, "20m", podview.StatusOf(s.pod, "app").Resources.Requests.Cpu().String())
	require.Equal(t, "10m", s.pod.Spec.InitContainers[0].Resources.Requests.Cpu().String())
	require.Equal(t, inplace.UpToDate, s.plan().Verdict)
}

func TestAnImageWithARestartingResizeRestartsTwice(t *testing.T) {
	s := start(t, 33, app("resources: {requests: {cpu: 10m}}, resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}]"))
	require.Equal(t, codes{inplace.NoteRestartsTwice}, s.update(app(image("v2")+", resources: {requests: {cpu: 20m}}")))
	require.Equal(t, "v2", s.Content(s.pod, "app"))
	require.Equal(t, 2, s.restarts())
}

func TestARestartUnderAlwaysIsPrePulled(t *testing.T) {
	s := start(t, 29, app(pulled("v1")+", imagePullPolicy: Always"))
	s.options.Restart = restart(1)
	require.Equal(t, codes{inplace.NoteRestartNeedsRegistry}, s.update())

	// An empty security context is what OpenShift needs.
	puller := prepull.New(s.Clientset.CoreV1(), prepull.Options{SecurityContext: &corev1.PodSecurityContext{}})
	s.Updater = inplace.NewUpdater(s.Adapter, inplace.Options{Cluster: s.Capabilities, Puller: puller})
	s.options.Restart, s.options.PrePull = restart(2), true
	require.Equal(t, inplace.ReasonPulling, s.Reconcile(s.pod, s.Target(s.edit(), s.options)).Reason)
	require.Empty(t, s.update())
	require.Equal(t, "v1", s.Content(s.pod, "app"))
	require.Equal(t, 2, s.restarts())
}

func TestFiveRestartsInARowMeetNoBackOff(t *testing.T) {
	s := start(t, 29, app(pulled("v1")))
	for n := 1; n <= 5; n++ {
		s.options.Restart = restart(n)
		target := s.Target(s.edit(), s.options)
		s.Eventually("the restart", func() bool {
			result := s.Reconcile(s.pod, target)
			require.NotEqual(t, podview.CrashLoop, podview.WaitingReason(podview.StatusOf(result.Pod, "app")))
			return result.Phase == inplace.Done
		})
	}
	require.Equal(t, "v1", s.Content(s.pod, "app"))
	require.Equal(t, 5, s.restarts())
}
