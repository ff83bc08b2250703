package adopting_test

import (
	"context"
	"fmt"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/testing/stepped"
	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/rig"
)

// A databaseSite is a fake or a real cluster.
type databaseSite struct {
	ctx          context.Context
	client       client.Client
	clock        clock.PassiveClock
	namespace    string
	capabilities inplace.Cluster
	until        func(what string, done func() bool)
	// content is the tag of what a container truly runs.
	content func(pod *corev1.Pod, container string) string
}

func fakeDatabaseSite(t *testing.T) databaseSite {
	c := stepped.New(t, fake.Options{Kubelet: fake.KubeletOptions{Images: map[string]fake.Image{cluster.PullImage("missing"): {Unpullable: true}}}})
	return databaseSite{
		ctx: c.Ctx, client: c.Client(), clock: c.Clock, namespace: "default", capabilities: c.Capabilities(),
		until: func(what string, done func() bool) {
			for passes := 0; !done(); passes++ {
				require.Less(t, passes, 100, "waiting for %s", what)
				c.Pass(time.Second)
			}
		},
		content: func(pod *corev1.Pod, container string) string {
			image := c.Truth(client.ObjectKeyFromObject(pod), container).Image
			return image[len(image)-len("v1"):]
		},
	}
}

func realDatabaseSite(t *testing.T) databaseSite {
	r := rig.New(t)
	return databaseSite{ctx: r.Ctx, client: r.Client, clock: clock.RealClock{}, namespace: r.Namespace, capabilities: r.Capabilities, until: r.Eventually, content: r.Content}
}

// A databaseSet has pods that another controller made, with no stamp and no gate.
type databaseSet struct {
	*testing.T
	databaseSite
	controller *databaseController
	made       []*corev1.Pod
	// template is what the pods should be like, and db and agent point into it.
	template  *corev1.Pod
	db, agent *corev1.Container
	// These are counted by pod.
	switchovers, reloads map[string]int
}

func startDatabases(t *testing.T, site databaseSite, replicas int) *databaseSet {
	s := &databaseSet{T: t, databaseSite: site, switchovers: map[string]int{}, reloads: map[string]int{}}
	s.template = &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: site.namespace, Annotations: map[string]string{"config": "1"}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{
			{Name: "db", Image: cluster.Image("v1"), Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("10m")}}},
			{Name: "kbagent", Image: cluster.Image("v1")},
		}},
	}
	s.db, s.agent = &s.template.Spec.Containers[0], &s.template.Spec.Containers[1]
	s.controller = newDatabaseController(site.client, site.client, site.clock, site.capabilities, site.capabilities.Resize != inplace.ResizeNone,
		func(pod, template string) bool { return path.Base(pod) == path.Base(template) })
	s.controller.upgradePolicy, s.controller.updatePolicy = inplace.InPlaceIfPossible, inplace.InPlaceIfPossible
	s.controller.desired = func(name string) *corev1.Pod {
		pod := s.template.DeepCopy()
		pod.Name = name
		return pod
	}
	s.controller.reconfigure = func(pod *corev1.Pod) error { s.reloads[pod.Name]++; return nil }
	s.controller.switchover = func(pod *corev1.Pod) error {
		// Like a real one, it gives the pod a new version between the plan and the write.
		s.switchovers[pod.Name]++
		return s.patch(pod, `{"metadata":{"labels":{"role":"replica-%d"}}}`, s.switchovers[pod.Name])
	}
	for i := range replicas {
		s.made = append(s.made, s.controller.desired(fmt.Sprint("db-", i)))
		require.NoError(t, site.client.Create(site.ctx, s.made[i]))
	}
	s.rollsTo(inplace.Done)
	return s
}

func (s *databaseSet) patch(pod *corev1.Pod, format string, value any) error {
	return s.client.Patch(s.ctx, pod.DeepCopy(), client.RawPatch(types.StrategicMergePatchType, fmt.Appendf(nil, format, value)))
}

func (s *databaseSet) read() (pods []*corev1.Pod) {
	for _, made := range s.made {
		pod := &corev1.Pod{}
		require.NoError(s, s.client.Get(s.ctx, client.ObjectKeyFromObject(made), pod))
		require.True(s, pod.UID == made.UID && pod.DeletionTimestamp == nil, "%s was deleted", pod.Name)
		pods = append(pods, pod)
	}
	return pods
}

// rollsTo runs passes until the rollout is in the phase. Nothing is carried from one to the next.
func (s *databaseSet) rollsTo(phase inplace.Phase) (status inplace.Status) {
	s.until(string(phase), func() bool {
		pods := s.read()
		require.LessOrEqual(s, len(slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
			return !inplace.Unavailable(pod) || pod.Annotations["podupdate.io/progress"] == ""
		})), 1, "two pods are down")
		commit, now, err := s.controller.plan(s.ctx, pods)
		require.NoError(s, err)
		if err := commit(); !apierrors.IsConflict(err) {
			require.NoError(s, err)
		}
		if now.Phase != status.Phase || now.Reason != status.Reason {
			s.Log(now)
		}
		status = now
		return status.Phase == phase
	})
	return status
}

// are checks what each pod runs, how often it has restarted and switched over, and its size.
func (s *databaseSet) are(want ...string) {
	var got []string
	for _, pod := range s.read() {
		db, agent := pod.Status.ContainerStatuses[0], pod.Status.ContainerStatuses[1]
		got = append(got, fmt.Sprintf("db %s×%d, agent %s×%d, %d switchovers",
			s.content(pod, "db"), db.RestartCount, s.content(pod, "kbagent"), agent.RestartCount, s.switchovers[pod.Name]))
		assert.True(s, s.controller.isUpdated(pod), pod.Name)
		if db.Resources != nil {
			assert.Equal(s, s.db.Resources.Requests.Cpu().String(), db.Resources.Requests.Cpu().String())
		}
	}
	assert.Equal(s, want, got)
}

func (s *databaseSet) resize(cpu string) {
	if s.capabilities.Resize == inplace.ResizeNone {
		s.Skip("the server has no pods/resize")
	}
	s.db.Resources.Requests["cpu"] = resource.MustParse(cpu)
}

func TestKubeBlocksLoopEndsItsRollouts(t *testing.T) {
	t.Parallel()
	const untouched, upgraded = "db v1×0, agent v1×0, 0 switchovers", "db v2×1, agent v1×0, 1 switchovers"
	scenarios := map[string]struct {
		replicas int
		run      func(*databaseSet)
	}{
		"an image, a size and a configuration together": {3, func(s *databaseSet) {
			s.controller.updatePolicy = inplace.AlwaysRecreate
			s.resize("20m")
			s.db.Image, s.template.Annotations["config"] = cluster.Image("v2"), "2"
			s.rollsTo(inplace.Done)
			s.are(upgraded, upgraded, upgraded)
			assert.Equal(s, map[string]int{"db-0": 1, "db-1": 1, "db-2": 1}, s.reloads)
		}},
		"adoption under ReCreate, and then the agent": {1, func(s *databaseSet) {
			s.controller.upgradePolicy, s.controller.updatePolicy = inplace.AlwaysRecreate, inplace.AlwaysRecreate
			s.template.Spec.Tolerations, s.template.Spec.ServiceAccountName = []corev1.Toleration{{Key: "ignored-so-far"}}, "deferred"
			s.db.Image = "mirror.test/" + path.Base(s.db.Image)
			s.rollsTo(inplace.Done)
			s.are(untouched)
			s.controller.upgradePolicy, s.agent.Image = inplace.InPlaceOnly, cluster.Image("v2")
			s.rollsTo(inplace.Done)
			s.are("db v1×0, agent v2×1, 0 switchovers")
		}},
		"a rollback from a bad tag": {2, func(s *databaseSet) {
			s.db.Image = cluster.PullImage("missing")
			s.rollsTo(inplace.Stalled)
			s.db.Image = cluster.Image("v1")
			s.rollsTo(inplace.Done)
			s.are("db v1×1, agent v1×0, 1 switchovers", untouched)
		}},
		"a size that no node has": {2, func(s *databaseSet) {
			s.resize("640")
			assert.Equal(s, inplace.ReasonResizeInfeasible, s.rollsTo(inplace.Stalled).Reason)
			s.resize("30m")
			s.rollsTo(inplace.Done)
			s.are(untouched, untouched)
		}},
	}
	for name, scenario := range scenarios {
		for where, site := range map[string]func(*testing.T) databaseSite{"fake": fakeDatabaseSite, "real": realDatabaseSite} {
			t.Run(where+"/"+name, func(t *testing.T) {
				t.Parallel()
				scenario.run(startDatabases(t, site(t), scenario.replicas))
			})
		}
	}
}
