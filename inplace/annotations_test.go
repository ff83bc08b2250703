package inplace_test

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/reason"
	"github.com/podupdate/podupdate/internal/record"
)

var writeGolden = flag.Bool("write-golden", false, "write the golden files that are missing; none is ever overwritten")

// golden holds text against a file in testdata. Released pods have such annotations, so
// a difference is a break of the stored format: see docs/format.md.
func golden(t *testing.T, name, text string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	want, err := os.ReadFile(path)
	if os.IsNotExist(err) && *writeGolden {
		require.NoError(t, os.WriteFile(path, []byte(text+"\n"), 0o600))
		return
	}
	require.NoError(t, err)
	require.Equal(t, string(want), text+"\n")
}

// pinnedTarget has every field of a stamp.
func pinnedTarget(t *testing.T) (*corev1.PodTemplateSpec, *inplace.Target) {
	typed := database(t)
	typed.Spec.Containers[0].ImagePullPolicy = corev1.PullNever
	typed.Spec.ActiveDeadlineSeconds = new(int64)
	*typed.Spec.ActiveDeadlineSeconds = 600
	typed.Spec.Tolerations[0].TolerationSeconds = typed.Spec.ActiveDeadlineSeconds
	target, err := inplace.NewTarget(typed, inplace.TargetOptions{Restart: inplace.Restart{ID: "first", Containers: list("metrics")}})
	require.NoError(t, err)
	return typed, target
}

func TestTheStampIsPinned(t *testing.T) {
	_, target := pinnedTarget(t)
	pod, err := target.Stamp(&corev1.Pod{})
	require.NoError(t, err)
	golden(t, "format-1/stamp-algorithm-2.json", pod.Annotations[stampKey])

	pod, err = newTarget(t, inplace.TargetOptions{}, whole("requests: {cpu: 1}, limits: {memory: 1Gi, hugepages-2Mi: 2Mi}")).Stamp(&corev1.Pod{})
	require.NoError(t, err)
	golden(t, "format-1/stamp-pod-resources.json", pod.Annotations[stampKey])
}

func TestEveryFieldOfTheProgressRecordIsPinned(t *testing.T) {
	at := time.Date(2030, 1, 1, 0, 0, 0, 5e8, time.UTC)
	failure := record.NewFailure("Invalid", "no", at)
	raise := &record.LimitIncrease{From: "64Mi", ContainerID: "c2", PodIP: "10.0.0.1", Asked: &at}
	container := record.Entry{
		Planned: 2, Updated: true, Image: "app:1", RestartOwed: true,
		Env:    &record.Env{ContainerID: "c1", Values: "AAAAAAAA", Restarted: true, Settings: true},
		Resize: &record.Resize{From: "AAAAAAAA", Restarts: true, Superseded: true},
		Restart: &record.OpenRestart{
			ContainerID: "c1", ImageID: "i1", Count: 1, Writes: 2, Before: "app:2", Applied: "app:2", By: record.Agent, Overtaken: true, PullFailure: "no",
		},
		Seen:        &record.Seen{ContainerID: "c2", Acks: 2, Since: at},
		CPUIncrease: raise, MemoryIncrease: raise,
	}
	progress := record.Progress{
		Version: 3, State: record.Disrupting, Since: &at, Deadline: &at, SettleMillis: 5000,
		Unconfirmed: map[string]string{"metadata.labels[app]": "AAAAAAAA"},
		Containers:  map[string]*record.Entry{"a": &container},
		Drain:       &record.Drain{Until: &at},
		Pull:        &record.Pull{Images: list("AAAAAAAA"), Done: true, Failure: &failure},
		Refusal:     &record.Refusal{Target: "AAAAAAAA", Resize: true, Failure: failure},
		Pauses: &record.Pauses{
			Target: "AAAAAAAA", Waiting: &record.Pause{Point: record.BeforeOpen, Since: at, Deadline: at},
			Passed: []inplace.PausePoint{record.BeforeDrain, record.BeforeRestart}, Restarted: list("a"),
		},
		Question: "7",
		Verdicts: record.Verdicts{reason.ResizeInfeasible: outcome.Stalled},
	}
	requireEveryFieldSet(t, "Progress", reflect.ValueOf(progress))
	golden(t, "format-3/progress.json", progress.Encode())

	progress = record.Progress{Containers: map[string]*record.Entry{podview.PodLevelName: {Resize: &record.Resize{From: "AAAAAAAA"}}}}
	golden(t, "format-3/progress-pod-resources.json", progress.Encode())
}

// requireEveryFieldSet keeps a new field from escaping the golden files.
func requireEveryFieldSet(t *testing.T, path string, value reflect.Value) {
	t.Helper()
	require.False(t, value.IsZero(), "%s is not set", path)
	switch value = reflect.Indirect(value); {
	case value.Kind() == reflect.Map:
		for _, key := range value.MapKeys() {
			requireEveryFieldSet(t, path, value.MapIndex(key))
		}
	case value.Kind() == reflect.Struct && value.Type() != reflect.TypeFor[time.Time]():
		for i := range value.NumField() {
			requireEveryFieldSet(t, path+"."+value.Type().Field(i).Name, value.Field(i))
		}
	}
}

// reread returns the pinned records that match pattern, and each as it is written again once it has been read.
func reread(t *testing.T, pattern string) (pinned, written []string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join("testdata", pattern))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		for _, text := range strings.Split(strings.TrimSpace(string(data)), "\n") {
			read, err := record.Read(map[string]string{progressKey: text}, progressKey)
			require.NoError(t, err, path)
			pinned, written = append(pinned, text), append(written, read.Encode())
		}
	}
	return pinned, written
}

func TestEveryRecordOfThisVersionIsReadWhole(t *testing.T) {
	pinned, written := reread(t, "format-3/[pu]*.json*")
	require.Equal(t, pinned, written)
}

func TestWhatEveryOlderRecordUpgradesToIsPinned(t *testing.T) {
	for _, format := range list("format-1", "format-2") {
		_, written := reread(t, format+"/[pu]*.json*")
		golden(t, "format-3/upgraded-from-"+format+".jsonl", strings.Join(written, "\n"))
	}
}

// This pins the digests in a record too, and when each part of it is written.
func TestTheRecordsOfAnUpdateArePinned(t *testing.T) {
	// This version has no observedGeneration, so the records are the same whatever the Go types.
	r := newRig(t, fake.Options{Version: "1.33"}).start(b(readsAppLabel))
	r.options = inplace.TargetOptions{GracePeriod: time.Second, Priorities: map[string]int{"a": 1}, StaleEnv: inplace.StaleEnvRestart}
	var records []string
	r.Intercept(func(request fake.Request) error {
		var patch corev1.Pod
		if json.Unmarshal(request.Body, &patch) == nil && patch.Annotations[progressKey] != "" {
			records = append(records, patch.Annotations[progressKey])
		}
		return nil
	})
	r.aim(a(image("2")+", "+cpu("200m")), labels("app: x")).finish()
	golden(t, "format-3/update.jsonl", strings.Join(records, "\n"))
}

func (r *rig) setAnnotation(key, value string) {
	text, err := json.Marshal(value)
	require.NoError(r.t, err)
	r.patch(annotate(key + ": " + string(text)))
}

func TestAnUnreadableAnnotationIsAnErrorWithNoWriteAndNoVerdict(t *testing.T) {
	same := func(text string) func(string) string { return func(string) string { return text } }
	replace := func(old, with string) func(string) string {
		return func(text string) string { return strings.Replace(text, old, with, 1) }
	}
	for _, c := range []struct {
		name, key string
		edit      func(string) string
		want      string
	}{
		{"empty", stampKey, same(""), "corrupt"},
		{"null", stampKey, same("null"), "no version"},
		{"only a version", stampKey, same(`{"version":1}`), "no containers"},
		{"cut short", stampKey, func(text string) string { return text[:len(text)-5] }, "corrupt"},
		{"an image missing", stampKey, replace(`"b":"hub`, `"c":"hub`), `"b" has no image`},
		{"a digest damaged", stampKey, replace(`"restartPolicy":"`, `"restartPolicy":"x`), "no digest"},
		{"oversized", stampKey, func(text string) string { return text + strings.Repeat(" ", 128<<10) }, "the limit is"},
		{"newer", stampKey, same(`{"version":2,"fingerprint":[]}`), "newer release"},
		{"a newer algorithm", stampKey, replace(`"algorithm":2`, `"algorithm":3`), "algorithm 3"},
		{"not JSON", progressKey, same("{"), "corrupt"},
		{"done and cut short", progressKey, same(`{"version":1,"state":"Done"`), "corrupt"},
		{"done with a wrong type", progressKey, same(`{"version":1,"state":"Done","containers":7}`), "corrupt"},
		{"done with work", progressKey, same(`{"version":1,"state":"Done","drain":{}}`), "lists work"},
		{"no state", progressKey, same(`{"version":1}`), "not a state"},
		{"a null container", progressKey, same(`{"version":1,"state":"Updating","containers":{"a":null}}`), "null"},
		{"an unknown verdict", progressKey, same(`{"version":3,"state":"Updating","verdicts":{"ResizeInfeasible":"Done"}}`), "not a verdict"},
		{"newer", progressKey, same(`{"version":4,"state":"Done"}`), "newer release"},
	} {
		t.Run(c.key+" "+c.name, func(t *testing.T) {
			r := running(t)
			r.setAnnotation(c.key, c.edit(r.pod().Annotations[c.key]))
			targets := [][]string{list(a(image("2"))), list(labels("x: z")), list(a("args: [x]"))}
			if !strings.HasPrefix(c.name, "done with") {
				// A settled pod's history is checked only for being JSON: nothing acts on it.
				targets = append(targets, nil)
			}
			for _, to := range targets {
				result, err := r.aim(to...).try()
				require.ErrorContains(t, err, c.key)
				require.ErrorContains(t, err, c.want)
				require.Empty(t, result.Plan.Verdict)
				require.Empty(t, r.requests())
			}
		})
	}
}

// Whatever the annotations say, nothing panics and no write has a value that is not the target's.
func FuzzAnnotations(f *testing.F) {
	pod, _, _ := updatedPod(f, template(f, b(readsAppLabel), a(restartsForCPU)))
	target := newTarget(f, inplace.TargetOptions{StaleEnv: inplace.StaleEnvAgent}, b(readsAppLabel), a(restartsForCPU), a(image("2")+", "+cpu("200m")), labels("app: x"))
	cluster, stamp := clusterOf(f, "1.34"), pod.Annotations[stampKey]
	for _, name := range list("format-1/progress.json", "format-1/update.jsonl", "format-2/progress.json", "format-2/pauses.json", "format-2/update.jsonl",
		"format-3/progress.json", "format-3/update.jsonl") {
		records, err := os.ReadFile(filepath.Join("testdata", name))
		require.NoError(f, err)
		for _, progress := range strings.Fields(string(records)) {
			f.Add(stamp, progress)
		}
	}
	f.Add(strings.ReplaceAll(stamp, "hub/", "evil/"), `{"version":1,"state":"Disrupting","unconfirmed":{"metadata.labels[evil]":"","spec.tolerations":"x","spec.containers[a].resources.limits.cpu":"x"},
		"containers":{"b":{"image":"evil","restartOwed":true,"restart":{"writes":1,"before":"hub/app:1","applied":"evil"}},"evil":{"image":"evil"}}}`)
	f.Fuzz(func(t *testing.T, stamp, progress string) {
		forged := pod.DeepCopy()
		forged.Annotations[stampKey], forged.Annotations[progressKey] = stamp, progress
		forged.Status.Conditions = nil
		now := time.Date(2031, 1, 1, 0, 0, 0, 0, time.UTC)
		inplace.Unavailable(forged)
		_, _ = inplace.Progress(forged, now)
		_, _, _ = inplace.Restarts(forged, "a")
		step, err := inplace.NextStep(forged, target, cluster, now)
		for n := 0; err == nil && step.Write != nil; n++ {
			require.Less(t, n, 32, "the writes do not end")
			answer, previewErr := step.Write.Preview(step.Pod)
			require.NoError(t, previewErr)
			require.Subset(t, pod.Spec.InitContainers, answer.Spec.InitContainers)
			require.Equal(t, pod.Spec.Containers[1], answer.Spec.Containers[1])
			require.Contains(t, list("hub/app:1", "hub/app:2"), answer.Spec.Containers[0].Image)
			require.Contains(t, list("100m", "200m"), answer.Spec.Containers[0].Resources.Requests.Cpu().String())
			require.Equal(t, record.TolerationSet(pod.Spec.Tolerations), record.TolerationSet(answer.Spec.Tolerations))
			require.True(t, len(answer.Labels) == 1 && slices.Contains(list("db", "x"), answer.Labels["app"]))
			step, err = step.After(answer, nil)
		}
	})
}
