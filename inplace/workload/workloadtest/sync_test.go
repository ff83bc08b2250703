package workloadtest_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace/workload/workloadtest"
)

func TestSyncReturnsTheFailureOfEachOfItsRequests(t *testing.T) {
	template := corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "db", Image: "db:v1"}}}}
	meta := metav1.ObjectMeta{Namespace: "default", Name: "db"}
	for _, set := range []client.Object{
		&appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Template: template}},
		&appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Template: template}},
	} {
		for failing, struck := 1, true; struck; failing++ {
			cluster, set := fake.New(t, fake.Options{Kinds: workloadtest.Kinds()}), set.DeepCopyObject().(client.Object)
			require.NoError(t, cluster.Client().Create(context.Background(), set))
			sent := 0
			cluster.Intercept(func(fake.Request) error {
				if sent++; sent == failing {
					return errors.New("the server is down")
				}
				return nil
			})
			err := workloadtest.Sync(context.Background(), cluster.Client(), set)
			if struck = sent >= failing; struck {
				require.ErrorContains(t, err, "the server is down", "request %d for a %T", failing, set)
			} else {
				require.NoError(t, err)
				require.Greater(t, failing, 5)
			}
		}
	}
}
