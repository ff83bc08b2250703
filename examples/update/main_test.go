package main

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podupdate/podupdate/examples/internal/cli"
)

// The form with --pod is tested in test/update, on both kubelets.

const oldFile, newFile = "testdata/old.yaml", "testdata/new.yaml"

func edited(t *testing.T, replacements ...string) string {
	t.Helper()
	return editedFile(t, oldFile, replacements...)
}

func call(args ...string) (code int, stdout, stderr string) {
	var out, errs bytes.Buffer
	return run(context.Background(), args, &out, &errs), out.String(), errs.String()
}

// onlyEntry decodes the JSON that is printed for a single workload.
func onlyEntry(t *testing.T, stdout string) entry {
	t.Helper()
	var plans bundleReport
	require.NoError(t, json.Unmarshal([]byte(stdout), &plans))
	require.Len(t, plans.Workloads, 1)
	return plans.Workloads[0]
}

func TestAPairHasTheSameJSONAloneAsInAChart(t *testing.T) {
	from, other := workload("Deployment", "name: a"), workload("DaemonSet", "name: b")
	to := strings.Replace(from, "a:1", "a:2", 1)
	_, alone, _ := call("--from", written(t, from), "--to", written(t, to), "-o", "json")
	_, chart, _ := call("--from", written(t, from+other), "--to", written(t, to+other), "-o", "json")
	var plans bundleReport
	require.NoError(t, json.Unmarshal([]byte(chart), &plans))
	require.Equal(t, plans.Workloads[0], onlyEntry(t, alone))
}

func TestThePlanIsPrintedAsJSON(t *testing.T) {
	const logs = "  volumeClaimTemplates:\n    - {metadata: {name: logs}, spec: {resources: {requests: {storage: 1Gi}}}}"
	for _, c := range []struct {
		name, to, flags, want string
	}{
		{"nothing", oldFile, "", "UpToDate []"},
		{"an image and a resize", newFile, "", "InPlace [db] ImageChanged ResourcesChanged ResourcesChanged"},
		{"an old version", newFile, "--kubernetes 1.30", "Recreate [] ImageChanged ResizeUnsupported ResizeUnsupported"},
		{"an old version with the gate", newFile, "--kubernetes 1.30 --resize-gate", "InPlace [db] ImageChanged ResourcesChanged ResourcesChanged"},
		{"an unknown field", edited(t, "containers:", "future: 1\n      containers:"), "", "Recreate [] ImmutableField"},
		{"a claim template added to another kind", edited(t, "kind: StatefulSet", "kind: CloneSet", "  volumeClaimTemplates:", logs), "", "Recreate [] VolumeMissing"},
	} {
		t.Run(c.name, func(t *testing.T) {
			code, stdout, stderr := call(append(strings.Fields(c.flags), "--from", oldFile, "--to", c.to, "-o", "json")...)
			require.Zero(t, code, stderr)
			require.NotContains(t, stdout, "null")
			plan := onlyEntry(t, stdout)
			got := string(plan.Verdict) + " [" + strings.Join(plan.Restarts, " ") + "]"
			for _, change := range plan.Changes {
				got += " " + string(change.Reason)
			}
			require.Equal(t, c.want, got)
		})
	}
}

func TestAClaimThatWouldGrowIsMentioned(t *testing.T) {
	const ours, kruise = "apps/v1", "apps.kruise.io/v1beta1"
	code, stdout, stderr := call("--from", edited(t, ours, kruise), "--to", edited(t, ours, kruise, "10Gi", "20Gi"))
	require.Zero(t, code, stderr)
	require.Contains(t, stdout, "SizeRaised")
}

// saved-pod.yaml is what kubectl get printed for a pod of old.yaml on 1.34.
func TestWhatAClusterAddedToASavedPodIsNoChange(t *testing.T) {
	const saved = "testdata/saved-pod.yaml"
	for want, files := range map[string][2]string{"UpToDate\n": {saved, oldFile}, "InPlace, restarting db\n": {saved, newFile}, "UpToDate": {oldFile, saved}} {
		code, stdout, stderr := call("--from", files[0], "--to", files[1])
		require.Zero(t, code)
		require.Empty(t, stderr)
		require.True(t, strings.HasPrefix(stdout, want), stdout)
	}
	_, stdout, _ := call("--from", saved, "--to", edited(t, "containers:", "nodeName: other\n      containers:"))
	require.Contains(t, stdout, "spec.nodeName")
}

func TestAnUnknownFieldGetsAWarning(t *testing.T) {
	code, _, stderr := call("--from", oldFile, "--to", edited(t, "limits:", "limit:", "  volumeClaimTemplates:", "  replica: 1\n  volumeClaimTemplates:"))
	require.Zero(t, code)
	require.Contains(t, stderr, "spec.template.spec.containers[0].resources.limit is misspelt")
	require.Contains(t, stderr, "spec.replica is misspelt")
}

func TestBadInputExitsWith2AndNamesTheCause(t *testing.T) {
	files := "--from " + oldFile + " --to " + newFile
	for args, want := range map[string]string{
		"": "--from and --to", "--nope": "-nope", files + " extra": "extra", files + " -o yaml": "text or json",
		files + " --kubernetes new": "--kubernetes", files + " --stale-env x": "--stale-env", files + " --timeout 0s": "--timeout",
		files + " --pod=": "--pod is empty", files + " --pod p --kubernetes 1.30": "does not go with",
		files + " --pod p --kubeconfig testdata/absent": "testdata/absent",
		"--from - --to -": "only one", "--to " + newFile: "--from and --to", files + " --recreate-keys a,,b": "a key is empty",
		files + " --recreate-keys well-known":                      "by default",
		files + " -n shop":                                         "need --pod",
		"--from " + oldFile + " --to " + edited(t, "10Gi", "10GB"): "volumeClaimTemplates[0].spec.resources.requests.storage",
		"--from testdata/absent --to " + newFile:                   "testdata/absent",
	} {
		code, stdout, stderr := call(strings.Fields(args)...)
		require.Equal(t, cli.ExitBadInput, code, args)
		require.Empty(t, stdout)
		require.Contains(t, stderr, want)
	}
}

func TestExitCodeIs3OnlyForANewPod(t *testing.T) {
	for version, want := range map[string]int{"1.34": 0, "1.30": cli.ExitRecreate} {
		code, stdout, _ := call("--from", oldFile, "--to", newFile, "--exit-code", "--kubernetes", version)
		require.Equal(t, want, code)
		require.Contains(t, stdout, "ImageChanged")
	}
}

func TestTheDefaultIsTheNewestMeasuredVersion(t *testing.T) {
	data, err := os.ReadFile("../../hack/versions")
	require.NoError(t, err)
	versions := strings.Fields(string(data))
	f, err := parseFlags([]string{"--from", oldFile, "--to", newFile}, nil)
	require.NoError(t, err)
	require.True(t, strings.HasPrefix(versions[len(versions)-1], f.kubernetes+"."), f.kubernetes)
}

func TestHelpIsNoError(t *testing.T) {
	code, stdout, _ := call("-h")
	require.Zero(t, code)
	require.Contains(t, stdout, "-pre-pull")
}
