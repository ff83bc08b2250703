package plans

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/podupdate/podupdate/test/internal/cluster"
)

// An upgrade is an edit to a workload: the text in one place of its manifest, before and after.
type upgrade struct {
	kind, where, before, after string
	// refused is the field that the plan tool has to name, or empty if the server takes the edit.
	refused string
}

// upgrades has an edit for each field that a server of that version refuses to change, and edits
// that only look like those.
func upgrades(minor int) []upgrade {
	only := func(holds bool, field string) string {
		if holds {
			return field
		}
		return ""
	}
	claims := func(metadata, spec, size string) string {
		return fmt.Sprintf("volumeClaimTemplates: [{metadata: {name: data, %s}, spec: {%s accessModes: [ReadWriteOnce], resources: {requests: {storage: %s}}}}],", metadata, spec, size)
	}
	const (
		set, claim, pod = "StatefulSet", "spec.volumeClaimTemplates[data].", "spec.template.spec."
		indexed         = "completionMode: Indexed, completions: 2, parallelism: 2,"
		onDisruption    = "podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: 'True'}]}]},"
		nodes           = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}}},"
		pods            = "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: a}]}},"
	)
	data := claims("", "", "1Gi")
	return []upgrade{
		{set, "spec", "serviceName: a,", "serviceName: b,", "spec.serviceName"},
		{set, "spec", "", "podManagementPolicy: Parallel,", "spec.podManagementPolicy"},
		{set, "spec", "", "podManagementPolicy: OrderedReady, revisionHistoryLimit: 10,", ""},
		{set, "spec", "", "revisionHistoryLimit: 3,", only(minor < 33, "spec.revisionHistoryLimit")},
		{set, "spec", "", "replicas: 2, minReadySeconds: 1, ordinals: {start: 1}, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete},", ""},
		{set, "spec", "", data, "spec.volumeClaimTemplates"},
		{set, "spec", data, "", "spec.volumeClaimTemplates"},
		{set, "spec", data, claims("", "", "2Gi"), claim + "spec.resources.requests"},
		{set, "spec", data, claims("labels: {chart: v2}", "", "1Gi"), claim + "metadata.labels"},
		{set, "spec", data, claims("annotations: {a: b}", "", "1Gi"), claim + "metadata.annotations"},
		{set, "spec", data, claims("", "storageClassName: '',", "1Gi"), claim + "spec.storageClassName"},
		{set, "spec", data, claims("", "selector: {matchLabels: {a: b}},", "1Gi"), claim + "spec.selector"},
		{set, "spec", data, claims("labels: {}, creationTimestamp: null", "volumeMode: Filesystem,", "'1073741824'"), ""},
		{set, "spec", data, strings.Replace(data, "{metadata", "{apiVersion: v1, kind: PersistentVolumeClaim, status: {phase: Pending}, metadata", 1), ""},
		{set, "image", "a:1", "a:2", ""},
		{set, "selector", "app: a", "app: a, tier: b", "spec.selector"},
		{"Deployment", "selector", "app: a", "app: a, tier: b", "spec.selector"},
		{"DaemonSet", "selector", "app: a", "app: a, tier: b", "spec.selector"},
		{"ReplicaSet", "selector", "app: a", "app: a, tier: b", "spec.selector"},
		{"Deployment", "spec", "", "revisionHistoryLimit: 3, strategy: {rollingUpdate: {maxSurge: 2}},", ""},

		{"Job", "image", "a:1", "a:2", pod + "containers[a].image"},
		{"Job", "metadata", "", "annotations: {a: b},", "spec.template.metadata.annotations"},
		{"Job", "labels", "", "chart: v2,", "spec.template.metadata.labels"},
		{"Job", "container", "", "args: [b],", pod + "containers[a].args"},
		{"Job", "container", "", "imagePullPolicy: Always,", pod + "containers[a].imagePullPolicy"},
		{"Job", "container", "", "imagePullPolicy: IfNotPresent, terminationMessagePolicy: File,", ""},
		{"Job", "container", "resources: {limits: {cpu: 1}},", "resources: {limits: {cpu: 1}, requests: {cpu: 1}},", pod + "containers[a].resources"},
		{"Job", "container", "resources: {limits: {cpu: 1}},", "resources: {limits: {cpu: 1000m}},", ""},
		{"Job", "pod", "", "tolerations: [{operator: Exists}],", pod + "tolerations"},
		{"Job", "pod", "", "activeDeadlineSeconds: 5,", pod + "activeDeadlineSeconds"},
		{"Job", "pod", "volumes: [{name: a, emptyDir: {}}, {name: b, emptyDir: {}}],", "volumes: [{name: b, emptyDir: {}}, {name: a, emptyDir: {}}],", pod + "volumes"},
		{"Job", "spec", "", "parallelism: 2, backoffLimit: 1, activeDeadlineSeconds: 5, ttlSecondsAfterFinished: 5, suspend: true,", ""},
		{"Job", "spec", "", "completions: 1, completionMode: NonIndexed,", ""},
		{"Job", "spec", "", "completions: 2,", "spec.completions"},
		{"Job", "spec", "completions: 2,", "", "spec.completions"},
		{"Job", "spec", "parallelism: 2,", "parallelism: 2, completions: 1,", "spec.completions"},
		{"Job", "spec", "completions: 2, parallelism: 2,", indexed, "spec.completionMode"},
		{"Job", "spec", indexed, strings.ReplaceAll(indexed, "2", "3"), ""},
		{"Job", "spec", indexed, strings.Replace(indexed, "2", "3", 1), "spec.completions"},
		{"Job", "spec", indexed, indexed + "backoffLimitPerIndex: 1,", "spec.backoffLimitPerIndex"},
		{"Job", "spec", indexed, indexed + "successPolicy: {rules: [{succeededCount: 1}]},", only(minor >= 31, "spec.successPolicy")},
		{"Job", "spec", "", "managedBy: example.com/other,", only(minor >= 30, "spec.managedBy")},
		{"Job", "spec", onDisruption, strings.Replace(onDisruption, "Ignore", "Count", 1), "spec.podFailurePolicy"},
		{"Job", "spec", onDisruption, strings.Replace(onDisruption, ", status: 'True'", "", 1), ""},
		{"suspended Job", "image", "a:1", "a:2", pod + "containers[a].image"},
		{"suspended Job", "labels", "", "chart: v2,", ""},
		{"suspended Job", "metadata", "", "annotations: {a: b},", ""},
		{"suspended Job", "pod", "", nodes + "nodeSelector: {a: b}, tolerations: [{operator: Exists}], schedulingGates: [{name: a}],", ""},
		{"suspended Job", "pod", "", pods, pod + "affinity"},
		{"suspended Job", "container", "", "resources: {limits: {cpu: 1}},", only(minor < 36, pod+"containers[a].resources")},
	}
}

// manifest returns the workload with text in the place that the upgrade edits.
func (u upgrade) manifest(name, text string) string {
	at := map[string]string{"image": "a:1", "selector": "app: a"}
	at[u.where] = text
	kind, suspended := strings.CutPrefix(u.kind, "suspended ")
	version, own, restart := "apps/v1", "selector: {matchLabels: {"+at["selector"]+"}},", "Always"
	if kind == "Job" {
		version, own, restart = "batch/v1", "", "Never"
	}
	if suspended {
		own = "suspend: true,"
	}
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: %s}\nspec: {%s %s template: {metadata: {%s labels: {%s app: a, tier: b}},\n"+
		"  spec: {%s restartPolicy: %s, containers: [{%s name: a, image: %q}]}}}\n",
		version, kind, name, own, at["spec"], at["metadata"], at["labels"], at["pod"], restart, at["container"], at["image"])
}

// tool is the path of the plan tool's binary.
type tool string

func buildTool(t *testing.T) tool {
	program := filepath.Join(t.TempDir(), "update")
	out, err := exec.Command("go", "build", "-o", program, "github.com/podupdate/podupdate/examples/update").CombinedOutput()
	require.NoError(t, err, "%s", out)
	return tool(program)
}

func (program tool) plan(t *testing.T, minor int, from, to string) (code int, stdout, stderr string) {
	old := filepath.Join(t.TempDir(), "old.yaml")
	require.NoError(t, os.WriteFile(old, []byte(from), 0o600))
	var out, errs bytes.Buffer
	command := exec.Command(string(program), "--from", old, "--to", "-", "-o", "json", "--kubernetes", fmt.Sprint("1.", minor))
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(to), &out, &errs
	if err := command.Run(); err != nil {
		require.ErrorAs(t, err, new(*exec.ExitError))
	}
	return command.ProcessState.ExitCode(), out.String(), errs.String()
}

// checkUpgrades plans all upgrades as one chart. saved returns the old version of each.
func (program tool) checkUpgrades(t *testing.T, minor int, saved func(u upgrade, name string) string) {
	var from, to string
	all := upgrades(minor)
	for i, u := range all {
		name := fmt.Sprint("w", i)
		from, to = from+saved(u, name), to+u.manifest(name, u.after)
	}
	code, stdout, stderr := program.plan(t, minor, from, to)
	require.Equal(t, 2, code, stderr)
	require.NotContains(t, stderr, "warning")
	var plans struct {
		Workloads []struct{ Verdict, Error string }
	}
	require.NoError(t, json.Unmarshal([]byte(stdout), &plans), stderr)
	require.Len(t, plans.Workloads, len(all))
	for i, got := range plans.Workloads {
		assert.Equal(t, all[i].refused != "", got.Verdict == "Refused", "1.%d: %v: %v", minor, all[i], got)
		if all[i].refused != "" {
			assert.Contains(t, got.Error, " "+all[i].refused+" ", "1.%d: %v", minor, all[i])
		}
	}
}

func TestThePlanToolNamesWhatCannotChange(t *testing.T) {
	program := buildTool(t)
	for minor := 29; minor <= 37; minor++ {
		program.checkUpgrades(t, minor, func(u upgrade, name string) string { return u.manifest(name, u.before) })
	}
}

// The tool gets the old workloads as kubectl get prints them, with all of the server's defaults.
func TestARealServerRefusesWhatThePlanToolDoes(t *testing.T) {
	c := cluster.Connect(t)
	ctx, namespace := cluster.Context(t), c.Namespace(t)
	buildTool(t).checkUpgrades(t, c.Minor, func(u upgrade, name string) string {
		before, err := yaml.YAMLToJSON([]byte(u.manifest(name, u.before)))
		require.NoError(t, err)
		after, err := yaml.YAMLToJSON([]byte(u.manifest(name, u.after)))
		require.NoError(t, err)
		// Like Helm, send only what differs between the two manifests.
		patch, err := jsonpatch.CreateMergePatch(before, after)
		require.NoError(t, err)

		object := &unstructured.Unstructured{}
		require.NoError(t, object.UnmarshalJSON(before))
		object.SetNamespace(namespace)
		require.NoError(t, c.Client.Create(ctx, object), "%v", u)
		saved, err := object.MarshalJSON()
		require.NoError(t, err)

		err = c.Client.Patch(ctx, object.DeepCopy(), client.RawPatch(types.MergePatchType, patch), client.DryRunAll)
		if u.refused == "" {
			assert.NoError(t, err, "%v", u)
		} else if assert.True(t, apierrors.IsInvalid(err), "%v: %v", u, err) {
			assert.Regexp(t, "immutable|are forbidden|in tandem", err.Error(), "%v", u)
		}
		require.NoError(t, c.Client.Delete(ctx, object))
		return "---\n" + string(saved) + "\n"
	})
}
