package podadapter_test

import (
	"context"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clientsetfake "k8s.io/client-go/kubernetes/fake"
	clientfake "sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/podupdate/podupdate/podadapter"
	"github.com/podupdate/podupdate/podadapter/internal/podserver"
)

func replyWith(status string) string {
	return `{"apiVersion":"v1","kind":"Pod","metadata":{"namespace":"shop","name":"web","resourceVersion":"5"},"status":{` + status + `}}`
}

func podOfVersion(version string) *corev1.Pod {
	pod := podWithLabel("app")
	pod.ResourceVersion = version
	return pod
}

func TestObservedGenerationIsOfTheGivenVersionOfThePod(t *testing.T) {
	const missing = `{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"NotFound","code":404}`
	for name, c := range map[string]struct {
		code          int
		body, version string
		want          int64
		fails         func(error) bool
	}{
		"the same version":             {http.StatusOK, replyWith(`"observedGeneration":7`), "5", 7, nil},
		"a stale pod":                  {http.StatusOK, replyWith(`"observedGeneration":7`), "4", 0, apierrors.IsConflict},
		"an older kubelet":             {http.StatusOK, replyWith(""), "5", 0, nil},
		"an older one, of any pod":     {http.StatusOK, replyWith(""), "4", 0, nil},
		"a pod that is gone":           {http.StatusNotFound, missing, "5", 0, apierrors.IsNotFound},
		"a value that is not a number": {http.StatusOK, replyWith(`"observedGeneration":"7"`), "5", 0, func(err error) bool { return err != nil }},
	} {
		t.Run(name, func(t *testing.T) {
			eachAdapter(t, c.code, c.body, func(t *testing.T, _ *podserver.Server, pods podadapter.AdapterWithPatch) {
				observed, err := podadapter.ObservedGeneration(context.Background(), pods, podOfVersion(c.version))
				assert.Equal(t, c.want, observed)
				if c.fails == nil {
					assert.NoError(t, err)
				} else {
					assert.True(t, c.fails(err), "%v", err)
				}
			})
		})
	}
}

type wrapper struct{ podadapter.AdapterWithPatch }

// A foreignAdapter reads in a way of its own.
type foreignAdapter struct{ podadapter.AdapterWithPatch }

func (foreignAdapter) GetPod(context.Context, string, string) (*corev1.Pod, error) {
	return podOfVersion("6"), nil
}

func TestObservedGenerationIsZeroWhereNoRawReplyCanBeHad(t *testing.T) {
	server := podserver.Start(t, http.StatusOK, replyWith(`"observedGeneration":7`))
	ours, pod := podadapter.NewRuntime(server.Client), podOfVersion("5")
	for name, c := range map[string]struct {
		pods podadapter.AdapterWithPatch
		want int64
	}{
		"a wrapper":                 {wrapper{ours}, 7},
		"a reader of its own":       {podadapter.NewRuntimeWithReader(clientfake.NewClientBuilder().Build(), server.Client), 7},
		"a foreign adapter":         {foreignAdapter{ours}, 0},
		"client-go's fake":          {podadapter.NewTyped(clientsetfake.NewSimpleClientset(pod).CoreV1()), 0},
		"controller-runtime's fake": {podadapter.NewRuntime(clientfake.NewClientBuilder().WithObjects(pod.DeepCopy()).Build()), 0},
	} {
		observed, err := podadapter.ObservedGeneration(context.Background(), c.pods, pod)
		require.NoError(t, err, name)
		assert.Equal(t, c.want, observed, name)
	}
}

func TestObservedGenerationRefusesNil(t *testing.T) {
	_, err := podadapter.ObservedGeneration(context.Background(), nil, podOfVersion("5"))
	assert.ErrorContains(t, err, "nil")
	_, err = podadapter.ObservedGeneration(context.Background(), foreignAdapter{}, nil)
	assert.ErrorContains(t, err, "nil")
}
