package contract

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

// A resizeTrial is a pod and resizes of it, in YAML because the oldest Go types lack spec.resources.
type resizeTrial struct {
	spec    string
	patches []string
}

// resizeTrials makes pods with and without pod-level resources, some of them on one of the nodes.
func resizeTrials(seed uint64, count int, nodes []string) []resizeTrial {
	random := rand.New(rand.NewPCG(seed, 0))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	list := func(name, cpu, memory string) string {
		return pick(``, name+`: {cpu: `+cpu+`},`, name+`: {memory: `+memory+`},`, name+`: {cpu: `+cpu+`, memory: `+memory+`},`)
	}
	own := func() string {
		return `resources: {` + list("requests", pick("100m", "200m"), pick("64Mi", "128Mi")) + list("limits", pick("200m", "500m"), pick("128Mi", "512Mi")) + `}`
	}
	podLevel := func(more ...string) string {
		cpu, memory := append([]string{"200m", "1", "1"}, more...), append([]string{"256Mi", "1Gi", "1Gi"}, more...)
		return `resources: {` + list("requests", pick(cpu...), pick(memory...)) + list("limits", pick(cpu...), pick(memory...)) + `},`
	}
	trials := make([]resizeTrial, count)
	for i := range trials {
		trials[i].spec = fmt.Sprintf(`nodeName: "%s", %s initContainers: [{name: init, image: a, %s %s}], containers: [{name: app, image: a, %s}]`,
			pick(append(nodes, "", "unknown")...), pick(podLevel(), podLevel(), ``), pick(``, `restartPolicy: Always,`), own(), own())
		for range 4 {
			trials[i].patches = append(trials[i].patches, `spec: {`+pick(
				podLevel(), podLevel("null"), podLevel("3"), pick(`resources: null`, `resources: {requests: {cpu: 3}, limits: {cpu: 3}}`),
				`containers: [{name: app, `+own()+`}]`, `initContainers: [{name: init, `+own()+`}]`, podLevel()+`containers: [{name: app, `+own()+`}]`)+`}`)
		}
	}
	return trials
}

// answerOf is what a caller can rely on in a reply: the code, the causes and the resulting sizes.
func answerOf(pod *unstructured.Unstructured, err error) string {
	if code(err) == 403 {
		return fmt.Sprintf("403 %v features=%t", causesOf(err), strings.Contains(err.Error(), "requires features"))
	}
	if err != nil {
		return fmt.Sprint(code(err), " ", causes(err))
	}
	class, _, _ := unstructured.NestedString(pod.Object, "status", "qosClass")
	return fmt.Sprint("200 ", class, " ", amounts(pod, "spec", "resources"), " generation ", pod.GetGeneration())
}

// play returns the answer to the pod's creation and, if that succeeds, to a dry run of each resize.
func (s *server) play(t *testing.T, trial resizeTrial) []string {
	pod, err := s.tryCreateRaw(t, podOf(trial.spec))
	if err != nil {
		return []string{answerOf(nil, err)}
	}
	answers := []string{answerOf(s.getRaw(t, pod), nil)}
	for _, patch := range trial.patches {
		result := s.clientset.CoreV1().RESTClient().Patch(types.StrategicMergePatchType).Namespace(s.namespace).Resource("pods").Name(pod.Name).
			SubResource("resize").Param("dryRun", "All").SetHeader("Accept", "application/json").Body(toJSON(t, patch)).Do(s.ctx)
		resized := &unstructured.Unstructured{}
		if body, err := result.Raw(); err == nil {
			require.NoError(t, resized.UnmarshalJSON(body))
		}
		answers = append(answers, answerOf(resized, result.Error()))
	}
	return answers
}

func (s *server) resizeTrials(t *testing.T, seed uint64, count int) []resizeTrial {
	able := s.addNode(t, "able", "linux", podLevelFeature, initFeature)
	return resizeTrials(seed, count, []string{able, able, able, s.addNode(t, "old", "linux"), s.addNode(t, "windows", "windows")})
}

func TestTheFakeSizesWholePodsAsARealServerDoes(t *testing.T) {
	genuine := realServer(t)
	if genuine.minor < 34 {
		t.Skip("before 1.34 pods have no resources of their own")
	}
	double := fakeServer(t, genuine.release)
	doubled, codes := double.resizeTrials(t, *seed, *editCount/8), map[string]int{}
	for i, trial := range genuine.resizeTrials(t, *seed, *editCount/8) {
		want := genuine.play(t, trial)
		assert.Equal(t, want, double.play(t, doubled[i]), "%s\n%s", trial.spec, strings.Join(trial.patches, "\n"))
		for _, answer := range want {
			codes[answer[:3]]++
		}
	}
	t.Logf("%s, seed %d: answers by status code: %v", genuine.release, *seed, codes)
}

// The comparison above is worth only as much as the rules that its trials reach.
func TestTheResizeTrialsReachEveryNewerRule(t *testing.T) {
	for _, minor := range []int{36, 37} {
		s := fakeServer(t, release{minor, true})
		var answers []string
		for _, trial := range s.resizeTrials(t, 1, 250) {
			answers = append(answers, s.play(t, trial)[1:]...)
		}
		wanted := []string{
			"generation 2", "NodeCapacity", "UnsupportedPlatform", "features=true", "403 [] features=false", "422 [spec]",
			"spec.resources.limits", "spec.resources.requests[", "spec.resources.containers[0]",
		}
		if minor == 36 {
			wanted = append(wanted, "422 [spec.resources]")
		}
		for _, want := range wanted {
			assert.True(t, strings.Contains(strings.Join(answers, "\n"), want), "1.%d never answers %q", minor, want)
		}
	}
}
