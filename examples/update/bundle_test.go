package main

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/examples/internal/cli"
)

const oldChart, newChart = "testdata/chart-old.yaml", "testdata/chart-new.yaml"

func written(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "edited.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func editedFile(t *testing.T, path string, replacements ...string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return written(t, strings.NewReplacer(replacements...).Replace(string(data)))
}

func setStdin(t *testing.T, file *os.File) {
	before := os.Stdin
	os.Stdin = file
	t.Cleanup(func() { os.Stdin, _ = before, file.Close() })
}

const (
	podTemplate     = `{metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: "a:1"}]}}`
	leaderWorkerSet = "---\napiVersion: leaderworkerset.x-k8s.io/v1\nkind: LeaderWorkerSet\nmetadata: {name: llm}\n" +
		"spec: {leaderWorkerTemplate: {workerTemplate: " + podTemplate + "}}\n"
)

func workload(kind, metadata string) string {
	return "---\nkind: " + kind + "\nmetadata: {" + metadata + "}\nspec: {selector: {matchLabels: {app: a}}, template: " + podTemplate + "}\n"
}

func TestTheManualShowsWhatAChartPrints(t *testing.T) {
	file, err := os.Open(newChart)
	require.NoError(t, err)
	setStdin(t, file)
	code, stdout, stderr := call("--from", oldChart, "--to", "-")
	require.Zero(t, code, stderr)
	manual, err := os.ReadFile("../../docs/plan-tool.md")
	require.NoError(t, err)
	assert.Contains(t, string(manual), "```text\n"+stdout+"```")
}

func TestEachWorkloadOfABundleGetsAVerdict(t *testing.T) {
	chart := func(replacements ...string) string { return editedFile(t, oldChart, replacements...) }
	const rest = ", StatefulSet db UpToDate, CronJob report UpToDate"
	a, b := workload("Deployment", "name: a"), workload("DaemonSet", "name: b")
	inX, inY := workload("Deployment", "name: a, namespace: one"), workload("Deployment", "name: a, namespace: two")
	knative := "---\napiVersion: serving.knative.dev/v1\nkind: Service\nmetadata: {name: k}\nspec: {template: {spec: {containers: [{image: k}]}}}\n"
	for _, c := range []struct {
		name, from, to, flags, want string
		code                        int
	}{
		{"a chart", oldChart, newChart, "", "Deployment web InPlace, StatefulSet db Recreate, CronJob backup Added, CronJob report Removed", 0},
		{"a new pod fails on request", oldChart, newChart, "--exit-code", "Deployment web InPlace, StatefulSet db Recreate, CronJob backup Added, CronJob report Removed", 3},
		{"a checksum", oldChart, chart("1a2b", "3c4d"), "--exit-code", "Deployment web InPlace" + rest, 0},
		{"a recreate key", oldChart, chart("1a2b", "3c4d"), "--recreate-keys a,checksum/* --recreate-keys b", "Deployment web Recreate" + rest, 0},
		{"an injector's key", oldChart, chart("checksum/config", "linkerd.io/inject"), "", "Deployment web Recreate" + rest, 0},
		{"a live key", oldChart, chart("checksum/config", "linkerd.io/inject"), "--live-keys linkerd.io/*", "Deployment web InPlace" + rest, 0},
		{"a restart key", oldChart, chart("checksum/config", "linkerd.io/inject"), "--restart-keys linkerd.io/*", "Deployment web InPlace" + rest, 0},
		{"an init image", oldChart, chart("migrate:1", "migrate:2"), "", "Deployment web Recreate" + rest, 0},
		{"an init image by option", oldChart, chart("migrate:1", "migrate:2"), "--accept-init-not-run", "Deployment web InPlace" + rest, 0},
		{"a selector", oldChart, chart("app: web", "app: www"), "--exit-code", "Deployment web Refused" + rest, 2},
		{"a misspelt kind", written(t, a+b), written(t, workload("deployment", "name: a")+b), "", "deployment a Refused, DaemonSet b UpToDate, Deployment a Removed", 2},
		{"another order", written(t, a+b), written(t, b+a), "", "DaemonSet b UpToDate, Deployment a UpToDate", 0},
		{"another kind", written(t, a+b), written(t, workload("StatefulSet", "name: a")), "--exit-code", "StatefulSet a Added, Deployment a Removed, DaemonSet b Removed", 0},
		{"another namespace", written(t, inX+b), written(t, inY+b), "", "Deployment two/a Added, DaemonSet b UpToDate, Deployment one/a Removed", 0},
		{"a namespace left out", written(t, inX+b), written(t, a+b), "", "Deployment a UpToDate, DaemonSet b UpToDate", 0},
		{"a namespace left out of two", written(t, inX+inY), written(t, a), "", "Deployment a Added, Deployment one/a Removed, Deployment two/a Removed", 0},
		{"given twice", written(t, a+b), written(t, a+b+strings.Replace(a, "a:1", "a:2", 1)), "", "Deployment a InPlace, DaemonSet b UpToDate", 0},
		{"no names", written(t, workload("Job", "")+b), written(t, strings.Repeat(workload("Job", "generateName: j"), 2)+b), "", "Job #1 UpToDate, Job #2 Added, DaemonSet b UpToDate", 0},
		{"an unchanged template that is no whole pod", written(t, knative+b), written(t, knative+b), "", "Service k UpToDate, DaemonSet b UpToDate", 0},
		{
			"a leader gets its own template", written(t, leaderWorkerSet),
			written(t, strings.Replace(leaderWorkerSet, "workerTemplate:", "leaderTemplate: "+strings.Replace(podTemplate, "a:1", "a:2", 1)+", workerTemplate:", 1)),
			"", "LeaderWorkerSet llm leader InPlace, LeaderWorkerSet llm worker UpToDate", 0,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			code, stdout, stderr := call(append(strings.Fields(c.flags), "--from", c.from, "--to", c.to, "-o", "json")...)
			require.Equal(t, c.code, code, stderr)
			require.NotContains(t, stdout, "null")
			var plans bundleReport
			require.NoError(t, json.Unmarshal([]byte(stdout), &plans))
			var got []string
			for _, e := range plans.Workloads {
				got = append(got, e.ID.String()+" "+string(e.Verdict))
			}
			assert.Equal(t, c.want, strings.Join(got, ", "))
		})
	}
}

func TestAnInvalidNewNameIsPointedOut(t *testing.T) {
	_, stdout, _ := call("--from", oldChart, "--to", editedFile(t, oldChart, "{name: db}", `{name: "db "}`))
	assert.Contains(t, stdout, `Kubernetes would refuse the name "db ".`)
}

func TestAPairSaysOnStderrWhatKubernetesWouldDo(t *testing.T) {
	for _, c := range []struct{ name, kind, old, new, want string }{
		{"nothing", "Deployment", "", "", ""},
		{"a Deployment", "Deployment", "a:1", "a:2", "Kubernetes would replace the pods. InPlace is"},
		{"a default", "Deployment", "containers:", "dnsPolicy: ClusterFirst, containers:", "unless the templates differ only in spelling out defaults"},
		{"OnDelete", "DaemonSet", `"a:1"}]}}`, `"a:2"}]}}, updateStrategy: {type: OnDelete}`, "until it is deleted"},
		{"a ReplicaSet", "ReplicaSet", "a:1", "a:2", "only for new pods"},
		{"a Job's default", "Job", "containers:", "hostUsers: true, containers:", "would refuse the change, unless"},
		{"Kruise's StatefulSet", "StatefulSet\napiVersion: apps.kruise.io/v1beta1", "a:1", "a:2", ""},
		{"another name", "Deployment", "name: w", "name: v", "two workloads, Deployment w and Deployment v"},
	} {
		t.Run(c.name, func(t *testing.T) {
			from := workload(c.kind, "name: w")
			code, stdout, stderr := call("--from", written(t, from), "--to", written(t, strings.Replace(from, c.old, c.new, 1)))
			require.Zero(t, code, stderr)
			assert.NotContains(t, stdout, "Kubernetes would")
			assert.Contains(t, stderr, c.want)
			assert.Equal(t, c.want == "", stderr == "", stderr)
		})
	}
}

func TestAChangeThatOrphansPodsIsRefused(t *testing.T) {
	from, plain := workload("Deployment", "name: w"), strings.Replace(workload("ReplicationController", "name: w"), "{matchLabels: {app: a}}", "{app: a}", 1)
	for want, files := range map[string][2]string{
		`changes from "app=a" to "app=b"`:      {written(t, from), written(t, strings.ReplaceAll(from, "app: a", "app: b"))},
		`changes from "app=a" to "app=c"`:      {written(t, plain), written(t, strings.ReplaceAll(plain, "app: a", "app: c"))},
		"does not match the template's labels": {written(t, from), written(t, strings.Replace(from, "labels: {app: a}", "labels: {app: b}", 1))},
		"does not match pod store-0":           {"testdata/saved/store.yaml", editedFile(t, savedWorkloads, "app: store", "app: shop")},
	} {
		code, stdout, stderr := call("--from", files[0], "--to", files[1])
		assert.Equal(t, cli.ExitBadInput, code)
		assert.True(t, strings.HasPrefix(stdout, "Refused\n"), stdout)
		assert.Contains(t, stderr, want)
	}
}

// Beside it is what kubectl get printed for a pod of each, on a real node of 1.34.
const savedWorkloads = "testdata/saved/workloads.yaml"

func TestASavedPodIsComparedWithItsOwnWorkload(t *testing.T) {
	for _, c := range []struct{ pod, old, new, want string }{
		{"agent", "", "", "UpToDate\n"},
		{"picky", "", "", "UpToDate\n"},
		{"store", "", "", "UpToDate\n"},
		{"web", "", "", "UpToDate\n"},
		{"once", "", "", "UpToDate\n"},
		{"agent", "app:v1", "app:v2", "InPlace, restarting agent\n"},
		{"store", "app:v1", "app:v2", "InPlace, restarting store\n"},
		{"picky", "key: fast", "key: slow", "Recreate\n"},
		{"store", "serviceName: store", "serviceName: shop", "Recreate\n  spec.serviceName"},
		{"store", "scratch, emptyDir: {}", "scratch, emptyDir: {medium: Memory}", "Recreate\n"},
		{"store", "volumeClaimTemplates:", "volumeClaimTemplates:\n    - {metadata: {name: logs}, spec: {resources: {requests: {storage: 1Gi}}}}", "Recreate\n"},
	} {
		code, stdout, stderr := call("--from", "testdata/saved/"+c.pod+".yaml", "--to", editedFile(t, savedWorkloads, c.old, c.new))
		require.Zero(t, code, stderr)
		assert.Empty(t, stderr)
		assert.True(t, strings.HasPrefix(stdout, c.want), "%v: %s", c, stdout)
	}
}

func TestAPodFindsItsWorkloadByOwnerAndElseBySelector(t *testing.T) {
	b, err := read(context.Background(), written(t, workload("Deployment", "name: web")+workload("Deployment", "name: web-api")+
		workload("StatefulSet", "name: db, namespace: shop")+workload("StatefulSet", "name: db, namespace: other")+leaderWorkerSet+
		strings.ReplaceAll(workload("CloneSet", "name: clones"), "app: a", "app: c")+
		"---\nkind: CronJob\nmetadata: {name: report}\nspec: {jobTemplate: {spec: {template: "+podTemplate+"}}}\n"), io.Discard)
	require.NoError(t, err)
	const group = "leaderworkerset.sigs.k8s.io/name=llm,leaderworkerset.sigs.k8s.io/worker-index="
	for _, c := range []struct{ owner, labels, want, wantErr string }{
		{"ReplicaSet/web-api-5d", "app=a,pod-template-hash=5d", "Deployment web-api", ""},
		{"StatefulSet/db", "app=a", "StatefulSet shop/db", ""},
		{"Job/report-29001234", "", "CronJob report", ""},
		{"StatefulSet/llm", group + "0", "LeaderWorkerSet llm leader", ""},
		{"StatefulSet/llm-0", group + "1", "LeaderWorkerSet llm worker", ""},
		{"", "app=c", "CloneSet clones", ""},
		{"", "app=a", "", "3 workloads match pod shop/p (Deployment web, Deployment web-api, StatefulSet shop/db)"},
		{"Job/report-once", "app=z", "", "no workload owns or selects pod shop/p; the file has Deployment web,"},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p", Namespace: "shop"}}
		pod.Labels, err = labels.ConvertSelectorToLabelsMap(c.labels)
		require.NoError(t, err)
		if kind, name, owned := strings.Cut(c.owner, "/"); owned {
			pod.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: name, Controller: ptr.To(true)}}
		}
		if got, err := b.workloadOf(pod, "file"); c.wantErr != "" {
			assert.ErrorContains(t, err, c.wantErr)
		} else if assert.NoError(t, err) {
			assert.Equal(t, c.want, got.String())
		}
	}
}

func TestAFailedRenderIsNotTakenForRemovingEverything(t *testing.T) {
	empty, err := os.Open(written(t, ""))
	require.NoError(t, err)
	setStdin(t, empty)
	code, _, stderr := call("--from", oldChart, "--to", "-")
	assert.Equal(t, cli.ExitBadInput, code)
	assert.Contains(t, stderr, "standard input: the file holds no workload: it is empty")
}

func TestAnInterruptEndsTheWaitForStandardInput(t *testing.T) {
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer func() { _ = w.Close() }()
	setStdin(t, r)
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	assert.Equal(t, cli.ExitOther, run(ctx, []string{"--from", "-", "--to", oldChart}, io.Discard, io.Discard))
}

func TestTheRollerRestartsForAnUnlistedAnnotation(t *testing.T) {
	from, to := editedFile(t, oldChart, "checksum/config", "example.com/a"), editedFile(t, oldChart, "checksum/config", "example.com/b")
	for flags, restarts := range map[string]bool{"": false, "--roller": true, "--roller --live-keys example.com/*": false} {
		code, stdout, stderr := call(append(strings.Fields(flags), "--from", from, "--to", to)...)
		require.Zero(t, code, stderr)
		require.Equal(t, restarts, strings.Contains(stdout, "SettingsChanged"), "%s: %s", flags, stdout)
	}
}
