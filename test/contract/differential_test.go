package contract

import (
	"flag"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/podupdate/podupdate/test/internal/edits"
)

var (
	seed      = flag.Uint64("seed", 1, "seed of the differential test")
	editCount = flag.Int("edits", 2000, "number of random edits in the differential test")
)

// put sends the spec as a dry run, so that every edit starts from the same pod.
func (s *server) put(pod *corev1.Pod, spec *corev1.PodSpec, subresource string) (*corev1.Pod, error) {
	request := s.clientset.CoreV1().RESTClient().Put().Namespace(s.namespace).Resource("pods").Name(pod.Name)
	if subresource != "" {
		request = request.SubResource(subresource)
	}
	result := &corev1.Pod{}
	body := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Spec: *spec}
	return result, request.Param("dryRun", metav1.DryRunAll).Body(body).Do(s.ctx).Into(result)
}

func toYAML[T any](t *testing.T, value T) string {
	t.Helper()
	text, err := yaml.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

// ruleRefusals returns the causes that callers tell apart by their words: those that say a change
// cannot be made in place. It cuts off the diff that a real server appends.
func ruleRefusals(err error) []string {
	var found []string
	quotedValue := regexp.MustCompile(`Invalid value: "\w*": `)
	for _, cause := range causesOf(err) {
		if cause.Type == metav1.CauseTypeForbidden || strings.Contains(strings.ToLower(cause.Message), "qos") {
			words, _, _ := strings.Cut(cause.Message, "\n")
			found = append(found, cause.Field+": "+quotedValue.ReplaceAllString(words, ""))
		}
	}
	return found
}

func causesOf(err error) []metav1.StatusCause {
	if details := statusOf(err).Details; details != nil {
		return details.Causes
	}
	return nil
}

// assertSameCauses lets the fake give fewer causes than a real server, but never none.
func assertSameCauses(t *testing.T, want, got error, edit string) {
	t.Helper()
	assert.Equal(t, len(causesOf(want)) > 0, len(causesOf(got)) > 0, "only one gives causes for %s\nreal: %.400v\nfake: %.400v", edit, want, got)
	assert.Subset(t, ruleRefusals(want), ruleRefusals(got), edit)
}

// findsInvalid reports whether the server would refuse the spec for a new pod too.
func (s *server) findsInvalid(spec *corev1.PodSpec) bool {
	fresh := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "fresh"}, Spec: *spec}
	_, err := s.clientset.CoreV1().Pods(s.namespace).Create(s.ctx, fresh, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return apierrors.IsInvalid(err)
}

func TestTheFakeAcceptsExactlyTheEditsThatARealServerAccepts(t *testing.T) {
	genuine := realServer(t)
	double := fakeServer(t, genuine.release)
	templates, err := edits.Templates()
	require.NoError(t, err)
	var pods []*corev1.Pod
	for _, template := range templates {
		pod := genuine.createPod(t, &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec})
		// Starting from the real pod gives both the same name for the token volume.
		double.createPod(t, &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: pod.Spec})
		pods = append(pods, pod)
	}
	routes := []string{""}
	if genuine.hasResizeEndpoint() {
		routes = append(routes, "resize")
	}

	generator, covered, answers := edits.New(*seed), sets.New[string](), map[string]map[int]int{"": {}, "resize": {}}
	for i := range *editCount {
		pod := pods[i%len(pods)]
		spec := pod.Spec.DeepCopy()
		made := []edits.Edit{generator.Apply(spec)}
		if i%5 == 0 {
			made = append(made, generator.Apply(spec))
		}
		covered.Insert(made[0].Field)
		for _, route := range routes {
			want, wantErr := genuine.put(pod, spec, route)
			got, gotErr := double.put(pod, spec, route)
			answers[route][code(wantErr)]++
			switch {
			case code(wantErr) != code(gotErr):
				t.Errorf("edit %d of pods/%s/%s: %v\nreal: %.400v\nfake: %.400v", i, pod.Name, route, made, wantErr, gotErr)
			case wantErr != nil:
				edit := fmt.Sprintf("edit %d of pods/%s/%s: %v", i, pod.Name, route, made)
				assertSameCauses(t, wantErr, gotErr, edit)
				// The fake does not know every rule for a valid pod, and may stop at the first of two edits.
				if len(made) == 1 && len(ruleRefusals(wantErr)) > 0 && len(ruleRefusals(gotErr)) == 0 {
					assert.True(t, genuine.findsInvalid(spec), "%s: the fake has none of the causes %q", edit, ruleRefusals(wantErr))
				}
			default:
				assert.Equal(t, toYAML(t, want.Spec), toYAML(t, got.Spec), "edit %d of pods/%s/%s: %v", i, pod.Name, route, made)
				assert.Equal(t, want.Generation, got.Generation, "edit %d of pods/%s/%s: %v", i, pod.Name, route, made)
			}
		}
	}
	assert.ElementsMatch(t, edits.Fields(), sets.List(covered))
	for _, route := range routes {
		t.Logf("%s, seed %d, pods/%s: answers by status code: %v", genuine.release, *seed, route, answers[route])
		assert.Greater(t, answers[route][200], *editCount/10, "too few edits are accepted to prove much")
		assert.Greater(t, answers[route][422], *editCount/20, "too few edits are refused to prove much")
	}
}
