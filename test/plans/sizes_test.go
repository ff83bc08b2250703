package plans

import (
	"encoding/json"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/edits"
)

// These tests resize spec.resources, containers and an init container at once. They work in JSON,
// since the Go types may lack the first.

type object = map[string]any

// sizes has the CPU request and limit of the pod, an init container and two containers.
type sizes [4][2]string

func (s sizes) edited(r *rand.Rand, times int) sizes {
	for range times {
		choices := [2][]string{{"", "100m", "200m"}, {"", "300m", "400m", "400m"}}
		i, j := r.IntN(len(s)), r.IntN(2)
		if i == 0 {
			choices = [2][]string{{"", "", "300m", "900m"}, {"", "300m", "1", "2"}}
		}
		s[i][j] = choices[j][r.IntN(len(choices[j]))]
	}
	return s
}

func (s sizes) spec() object {
	with := func(o object, pair [2]string) object {
		resources := object{}
		for j, list := range [...]string{"requests", "limits"} {
			if pair[j] != "" {
				resources[list], o["resources"] = object{"cpu": pair[j]}, resources
			}
		}
		return o
	}
	container := func(name string, i int) object {
		return with(object{"name": name, "image": "example.test/app:1"}, s[i])
	}
	return with(object{
		"automountServiceAccountToken": false, "schedulerName": "none",
		"initContainers": []object{container("init", 1)}, "containers": []object{container("a", 2), container("b", 3)},
	}, s[0])
}

func TestSizesAgreeWithTheFake(t *testing.T) {
	for _, version := range []string{"1.35", "1.36", "1.37"} {
		t.Run(version, func(t *testing.T) { checkSizes(t, fake.New(t, fake.Options{Version: version}).Clientset(), "default") })
	}
}

func TestSizesAgreeWithARealServer(t *testing.T) {
	c := cluster.Connect(t)
	checkSizes(t, c.Clientset, c.Namespace(t))
}

// checkSizes requires that the server takes each resize that is planned, and that it leaves the pod
// with the sizes of a new one.
func checkSizes(t *testing.T, clients kubernetes.Interface, namespace string) {
	j, r, tally := newJudge(t, clients, namespace), rand.New(rand.NewPCG(1, 0)), map[inplace.Verdict]int{}
	for range 150 {
		from := sizes{}.edited(r, 20)
		to := from.edited(r, 1+r.IntN(2))
		fresh, invalid := j.post(namespace, object{"name": "fresh"}, to, metav1.DryRunAll)
		stamped, err := j.targetOf(from).Stamp(&corev1.Pod{})
		require.NoError(t, err)
		if invalid != nil {
			continue
		}
		if _, invalid = j.post(namespace, object{"name": "sized", "annotations": stamped.Annotations}, from); invalid != nil {
			continue
		}
		pod, err := j.pods.Get(j.ctx, "sized", metav1.GetOptions{})
		require.NoError(t, err)
		plan, err := inplace.PlanPod(pod, j.targetOf(to), j.cluster, time.Now())
		require.NoError(t, err)
		if tally[plan.Verdict]++; plan.Verdict != inplace.Recreate {
			j.carryOut(pod, j.targetOf(to), edits.Edit{Detail: plan.String()})
			resized, err := j.core.RESTClient().Get().Namespace(namespace).Resource("pods").Name("sized").SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(j.ctx)
			require.NoError(t, err)
			require.Equal(t, j.sizesIn(fresh), j.sizesIn(resized), "from %q to %q: %s", from, to, plan)
		}
		require.NoError(t, j.pods.Delete(j.ctx, "sized", *metav1.NewDeleteOptions(0)))
	}
	require.Positive(t, tally[inplace.Recreate])
	if j.cluster.Version.Minor() >= 36 {
		require.Greater(t, tally[inplace.InPlace], 10)
	}
	t.Log(tally)
}

func (j judge) targetOf(s sizes) *inplace.Target {
	template, err := json.Marshal(object{"spec": s.spec()})
	require.NoError(j.t, err)
	target, err := inplace.NewTargetFromJSON(template, inplace.TargetOptions{})
	require.NoError(j.t, err)
	return target
}

func (j judge) post(namespace string, metadata object, s sizes, dryRun ...string) ([]byte, error) {
	body, err := json.Marshal(object{"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": s.spec()})
	require.NoError(j.t, err)
	request := j.core.RESTClient().Post().Namespace(namespace).Resource("pods").Body(body).
		SetHeader("Content-Type", runtime.ContentTypeJSON).SetHeader("Accept", runtime.ContentTypeJSON)
	for _, mode := range dryRun {
		request.Param("dryRun", mode)
	}
	return request.DoRaw(j.ctx)
}

type sized struct {
	Resources struct{ Requests, Limits map[string]string }
}

type podSizes struct {
	sized
	InitContainers, Containers []sized
}

func (j judge) sizesIn(pod []byte) podSizes {
	var parsed struct{ Spec podSizes }
	require.NoError(j.t, json.Unmarshal(pod, &parsed))
	return parsed.Spec
}
