//go:build linux

package workload

import (
	"cmp"
	"flag"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/node"
	"github.com/podupdate/podupdate/test/internal/operator"
	"github.com/podupdate/podupdate/test/internal/rig"
)

var strategy = flag.String("strategy", "RollingUpdate", "the update strategy of the StatefulSets that the roller serves in TestTwins")

// A story is run on two sets side by side: one under the roller, and its twin under RollingUpdate.
type story struct {
	// kind is StatefulSet by default.
	kind     string
	replicas int
	// patches make the set, as for newSet.
	patches []string
	// prepare runs before the set has to serve, and act afterwards.
	prepare, act func(*side)
	// floor is the fewest pods that may serve under the roller.
	floor int
	// twinEnds says that Kubernetes' own rollout gets where act leads. Only then can it set a floor too.
	twinEnds bool
	// lacks names a resource on which the controller has no right.
	lacks string
}

// A side is one of the two sets of a story.
type side struct {
	*set
	twinEnds bool
	observer *observer
	// controller is nil for the twin.
	controller *operator.Process
	// began is when act did.
	began time.Time
	// nodes and second are for the stories that have simulated nodes, or a second set.
	nodes  []*simulatedNode
	second client.Object
}

func TestTwins(t *testing.T) {
	c := cluster.Connect(t)
	node.Local(t)
	binary, token := operator.Build(t, source), install(t, c)
	var patch string
	if *strategy == "RollingUpdate" {
		// With no rollingUpdate block, as in the twin, Kubernetes makes some new pods from the old revision.
		patch = "spec: {updateStrategy: {type: RollingUpdate}}"
		if operator.Keep(t, c, source) {
			patch = "spec: {updateStrategy: {type: RollingUpdate}, template: {spec: {readinessGates: null}}}"
		}
	}
	// The stories mostly wait, but one small node can start only so many pods at once.
	slots := make(chan struct{}, 10)
	var all sync.WaitGroup
	defer all.Wait()
	for _, named := range stories() {
		slots <- struct{}{}
		all.Add(1)
		go func() {
			defer func() { <-slots; all.Done() }()
			t.Run(named.name, func(t *testing.T) { named.run(t, c, binary, token, patch) })
		}()
	}
}

// run gives the patch, if there is one, to a StatefulSet that the roller serves.
func (st story) run(t *testing.T, c *cluster.Cluster, binary, token, patch string) {
	fewest := map[bool]*int{true: new(int), false: new(int)}
	var both sync.WaitGroup
	for name, inPlace := range map[string]bool{"roller": true, "twin": false} {
		both.Add(1)
		go func() {
			defer both.Done()
			t.Run(name, func(t *testing.T) {
				patches := st.patches
				if inPlace && st.kind == "" && patch != "" {
					patches = append(slices.Clip(patches), patch)
				}
				s := &side{set: newSet(t, c, cmp.Or(st.kind, "StatefulSet"), st.replicas, inPlace, patches...), twinEnds: st.twinEnds}
				if inPlace {
					s.controller = operator.Start(t, c, binary, s.tokenWithout(st.lacks, token), "--namespace", s.namespace)
				}
				if st.prepare != nil {
					st.prepare(s)
				}
				if s.observer = s.observe(); inPlace {
					s.waitForEvent("RolledOut", "")
				}
				s.began = time.Now()
				st.act(s)
				s.observer.report(s.set)
				_, *fewest[inPlace] = s.observer.serving()
				s.observer.mu.Lock()
				t.Logf("the story began at %s; the fewest pods served at %s", s.began.Format(time.StampMilli), s.observer.lowPoint)
				s.observer.mu.Unlock()
				// Kubernetes tells of each entry in a PodDisruptionBudget that it has had to let expire.
				assert.False(t, slices.ContainsFunc(s.events(), func(e eventsv1.Event) bool { return e.Reason == "NotDeleted" }), "a budget was blocked for two minutes")
			})
		}()
	}
	if both.Wait(); t.Failed() {
		return
	}
	ours, theirs := *fewest[true], *fewest[false]
	t.Logf("fewest pods serving: %d under the roller, %d under RollingUpdate", ours, theirs)
	assert.GreaterOrEqual(t, ours, st.floor, "the fewest pods serving, against the budget")
	if st.twinEnds {
		assert.GreaterOrEqual(t, ours, theirs, "the fewest pods serving, against the twin")
	}
}

// told reports whether the roller has had an event about the set since act began.
func (s *side) told(kind, reason, text string) bool {
	return slices.ContainsFunc(s.events(), func(e eventsv1.Event) bool {
		return e.Regarding.UID == s.object.GetUID() && e.EventTime.After(s.began) && e.Type == kind && e.Reason == reason && strings.Contains(e.Note, text)
	})
}

// stalls waits for the roller to warn. The twin never does.
func (s *side) stalls(reason, text string) {
	s.t.Helper()
	if s.inPlace {
		s.eventually("the warning "+reason+" about "+text, func() bool { return s.told(corev1.EventTypeWarning, reason, text) })
	}
}

// ends waits until the set has that many pods, which all serve, run the content and are as wanted. The
// roller may not say so any earlier.
func (s *side) ends(replicas int, content string, wanted ...func(*corev1.Pod) bool) {
	s.t.Helper()
	isThere := func() bool {
		pods := s.pods()
		return len(pods) == replicas && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			return pod.DeletionTimestamp != nil || !rig.IsReady(&pod) || !strings.HasPrefix(pod.Spec.Containers[0].Image, cluster.Image(content)) ||
				slices.ContainsFunc(wanted, func(is func(*corev1.Pod) bool) bool { return !is(&pod) })
		})
	}
	switch {
	case s.inPlace:
		s.eventually("the roller to finish", func() bool { return s.told(corev1.EventTypeNormal, "RolledOut", "") })
		if !assert.True(s.t, isThere(), "the roller has said that it is done") {
			return
		}
	case s.twinEnds:
		s.eventually("the twin to finish", isThere)
	default:
		// It gets as long as it would take to do harm.
		time.Sleep(5 * time.Second)
		return
	}
	s.assertRuns(content)
}

// servesAgain waits for every pod that the roller has drained.
func (s *side) servesAgain() {
	s.t.Helper()
	s.eventually("all pods to serve", func() bool { now, _ := s.observer.serving(); return !s.inPlace || now == s.replicas })
}

func (s *side) awaitDown(pods int) {
	s.t.Helper()
	s.eventually("pods to leave service", func() bool { _, fewest := s.observer.serving(); return fewest <= s.replicas-pods })
}
