package kruise_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/kruise"
)

const openProgress = `{"version":1,"state":"Disrupting","drain":{}}`

func TestTakeOverNamesWhatIsWrong(t *testing.T) {
	target := newTarget(t, "web-1", inplace.TargetOptions{})
	with := func(key, value string) *corev1.Pod { return readPod(annotation(key, value)) }
	crowded, removals := readPod(), make([]string, 7000)
	for i := range removals {
		crowded.Labels[fmt.Sprint("k", i)], removals[i] = "", fmt.Sprintf(`"k%d":null`, i)
	}
	crowded.Annotations[stateKey] = `{"nextContainerRefMetadata":{"a":{"labels":{` + strings.Join(removals, ",") + `}}}}`
	tests := map[string]struct {
		pod    *corev1.Pod
		target *inplace.Target
		want   string
	}{
		"no pod":                   {nil, target, "the pod is nil"},
		"no target":                {readPod(), nil, "the target is nil"},
		"a pod that was not read":  {&corev1.Pod{}, target, "no resourceVersion"},
		"a target with an owner":   {readPod(), newTarget(t, "", inplace.TargetOptions{Owner: "sidecars"}), "use inplace.Adopt"},
		"another gate":             {readPod(), newTarget(t, "", inplace.TargetOptions{Gate: "example.com/gate"}), "nothing would open InPlaceUpdateReady"},
		"a state cut short":        {with(stateKey, `{"revision":`), target, stateKey + ": it is malformed"},
		"a null state":             {with(stateKey, `null`), target, "not a JSON object"},
		"an empty older state":     {with("inplace-update-state", ""), target, "annotation inplace-update-state"},
		"a bad time":               {with(stateKey, `{"updateTimestamp":"soon"}`), target, stateKey},
		"a state nested deeply":    {with(stateKey, `{"x":`+strings.Repeat("[", 50_000)), target, stateKey},
		"an oversized state":       {with(stateKey, "{"+strings.Repeat(" ", 128<<10)+"}"), target, "the limit is 131072"},
		"a wrong type":             {with(graceKey, `{"containerImages":["a"]}`), target, graceKey},
		"a negative period":        {with(graceKey, `{"graceSeconds":-1}`), target, "graceSeconds is negative"},
		"a period beyond 32 bits":  {with(graceKey, `{"graceSeconds":99999999999}`), target, graceKey},
		"a patch that is not JSON": {with(graceKey, "{"+metadataPatch("x")+"}"), target, "metaDataPatch"},
		"a negative hash":          {with(daemonKey, `{"containers":[{"hashes":{"plainHash":-1}}]}`), target, daemonKey},
		"too much to record":       {crowded, target, "bytes to record"},
		"our own record corrupt":   {with(progressKey, "{"), target, progressKey},
		"a stamp from a newer release": {
			readPod(annotation(stateKey, "{}"), annotation(stampKey, `{"version":2}`)), target, "from a newer release",
		},
		"two updates at once": {readPod(annotation(graceKey, "{}"), annotation(progressKey, openProgress)), target, "both Kruise and podupdate"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			write, err := kruise.TakeOver(tt.pod, tt.target, time.Now())
			require.ErrorContains(t, err, tt.want)
			assert.Nil(t, write)
		})
	}
}

func TestAPodThatHasEndedGetsNoWrite(t *testing.T) {
	for name, end := range map[string]func(*corev1.Pod){
		"terminating": func(pod *corev1.Pod) { pod.DeletionTimestamp = &metav1.Time{} },
		"succeeded":   func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded },
		"failed":      func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed },
	} {
		t.Run(name, func(t *testing.T) {
			pod := readPod(annotation(stateKey, "{}"), annotation(stampKey, "{}"))
			end(pod)
			over, err := kruise.TakeOver(pod, newTarget(t, "web-1", inplace.TargetOptions{}), time.Now())
			require.NoError(t, err)
			back, err := kruise.HandBack(pod)
			require.NoError(t, err)
			assert.Equal(t, []*inplace.Write{nil, nil}, []*inplace.Write{over, back})
		})
	}
}

// Whatever Kruise's annotations say, there is an error that names one, or else records that the
// updater can read, that never cost the pod, and that lead to the target's values alone.
func FuzzTakeOver(f *testing.F) {
	f.Add(`{}`, ``, ``)
	f.Add(`{"updateTimestamp":"0000-01-01T00:00:00+23:59"}`, `{"graceSeconds":2147483647,"containerImages":{"a":"forged"}}`, ``)
	f.Add(`{"updateTimestamp":"9999-12-31T23:59:59Z"}`, `{"containerResources":{"b":{"limits":{"cpu":"1e-999999999"},"requests":null}}}`, ``)
	f.Add(`{}`, `{`+metadataPatch(`{"metadata":{"labels":{"tier":"forged","]":null},"annotations":null}}`)+`}`, `{"containers":[null]}`)
	f.Add(`{"lastContainerStatuses":{"a":null,"b":{"imageID":"x"}},"updateResources":true,"updateEnvFromMetadata":true}`, ``, report("b", "containerd://b", 1))
	f.Add(`{"containerBatchesRecord":[null],"preCheckBeforeNext":{"containersRequiredReady":["","a"]},"nextContainerImages":{"a":"forged"}}`, ``, `[`)
	f.Add(`{"nextContainerRefMetadata":{"b":{"annotations":{"config":"forged"}}},"nextContainerResources":{"b":null}}`, `null`, ``)
	target := newTarget(f, "web-2", inplace.TargetOptions{StaleEnv: inplace.StaleEnvAgent}, image(0, "a:2"), limit("cpu", "2"), annotation("config", "2"))
	cluster, err := inplace.ClusterOf("1.34")
	require.NoError(f, err)
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

	f.Fuzz(func(t *testing.T, state, grace, daemon string) {
		pod := readPod()
		for key, text := range map[string]string{stateKey: state, graceKey: grace, daemonKey: daemon} {
			if text != "" {
				pod.Annotations[key] = text
			}
		}
		assert.False(t, kruise.Witness(pod, "b"))
		write, err := kruise.TakeOver(pod, target, now)
		if err != nil {
			require.ErrorContains(t, err, "cannot use annotation apps.kruise.io/")
			return
		}
		for steps := 0; write != nil; steps++ {
			require.Less(t, steps, 10)
			require.NotContains(t, string(write.Patch), "forged")
			pod, err = write.Preview(pod)
			require.NoError(t, err)
			step, err := inplace.NextStep(pod, target, cluster, now)
			require.NoError(t, err)
			require.NotEqual(t, inplace.NeedsRecreate, step.Phase, step.Plan.String())
			write = step.Write
		}
	})
}
