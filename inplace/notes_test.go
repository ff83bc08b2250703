package inplace_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podupdate/podupdate/inplace"
)

func notes(plan inplace.Plan) (lines []string) {
	for _, note := range plan.Notes {
		lines = append(lines, note.Path+" "+string(note.Code))
	}
	return lines
}

func TestNotesSayWhatStaysAsItWas(t *testing.T) {
	relabel, keepsApp := list(labels("app: x")), list("metadata.labels[app] SelectorKeepsValue")
	limited := func(emptyDir string) []string {
		return list(spec("volumes: [{name: shm, emptyDir: {"+emptyDir+"}}]"), b(limits("memory: 64Mi")), side(limits("memory: 64Mi")), initial(limits("memory: 64Mi")))
	}
	more, keepsSize := list(a(limits("memory: 256Mi"))), list("spec.volumes[shm] VolumeKeepsSize")
	restartB := inplace.TargetOptions{Restart: inplace.Restart{ID: "1", Containers: list("b")}}
	prePulled := restartB
	prePulled.PrePull = true
	for _, c := range []planCase{
		{name: "a plain label", to: relabel},
		{name: "revision labels", to: list(labels("pod-template-hash: a, controller-revision-hash: a"))},
		{name: "preference", to: relabel, want: keepsApp,
			from: list(spec("affinity: {podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: " + matchesApp + "}]}}"))},
		{name: "topology spread", to: relabel, want: keepsApp,
			from: list(spec("topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {}, matchLabelKeys: [app]}]"))},
		{name: "the caller's label in required affinity", from: list(requires("podAntiAffinity", matchesApp)), want: keepsApp,
			options: inplace.TargetOptions{Labels: map[string]string{"app": "x"}}},
		{name: "memory volume", from: limited("medium: Memory"), to: more, want: keepsSize},
		{name: "with a size above the pod's limit", from: limited("medium: Memory, sizeLimit: 257Mi"), to: more, want: keepsSize},
		{name: "with a size of its own", from: limited("medium: Memory, sizeLimit: 256Mi"), to: more},
		{name: "in a pod with no limit", from: limited("medium: Memory")[:3], to: more},
		{name: "under an init container's limit", from: append(limited("medium: Memory"), initial(limits("memory: 1Gi"))), to: more},
		{name: "on disk", from: limited(""), to: more},
		{name: "shared image", to: list(a(image("2")), initial(image("2"))), want: list("spec.initContainers[init] InitDoesNotRun")},
		{name: "an image of its own", to: list(a(image("2")), initial(image("3")))},
		{name: "image and restarting resize", from: list(a(restartsForCPU)), to: list(a(image("2")), a(cpu("200m"))), want: list(pathA + " RestartsTwice")},
		{name: "image and live resize", to: list(a(image("2")), a(cpu("200m")))},
		{name: "restart under Always", from: list(b("imagePullPolicy: Always")), options: restartB, want: list(pathB + ".imagePullPolicy RestartNeedsRegistry")},
		{name: "restart of latest", from: list(b(image("latest"))), options: restartB, want: list(pathB + ".imagePullPolicy RestartNeedsRegistry")},
		{name: "restart with pre-pull", from: list(b("imagePullPolicy: Always")), options: prePulled},
		{name: "restart under IfNotPresent", options: restartB},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := running(t, c.from...)
			from := r.target
			r.options = c.options
			r.options.Accept = inplace.Accept{InitNotRun: true, VolumeSize: true}
			compared, err := inplace.Compare(from, r.aim(c.to...).target, clusterOf(t, "1.34"))
			require.NoError(t, err)
			for _, plan := range []inplace.Plan{compared, r.plan()} {
				require.Equal(t, inplace.InPlace, plan.Verdict)
				require.Equal(t, c.want, notes(plan))
			}
		})
	}
}

func TestNotesShowOnlyWhereThereAreSome(t *testing.T) {
	compare := func(patches ...string) (text, inJSON string) {
		options := inplace.TargetOptions{Accept: inplace.Accept{InitNotRun: true}}
		plan, err := inplace.Compare(newTarget(t, options), newTarget(t, options, patches...), clusterOf(t, "1.34"))
		require.NoError(t, err)
		data, err := json.Marshal(plan)
		require.NoError(t, err)
		return plan.String(), string(data)
	}
	text, inJSON := compare(a(image("2")), initial(image("2")))
	require.Contains(t, text, "\n  note: spec.initContainers[init]: does not run again, so a starts on the new image with what the old one prepared (InitDoesNotRun)")
	require.Contains(t, inJSON, `"notes":[{"path":"spec.initContainers[init]","code":"InitDoesNotRun"`)

	text, inJSON = compare(a(image("2")), initial(image("2")), a("args: [x]"))
	require.NotContains(t, text+inJSON, "note", "a new pod takes everything up")
}
