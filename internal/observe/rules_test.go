package observe

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/ack"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/record"
)

const (
	gate             = "example.test/gate"
	settlePeriod     = 5 * time.Second
	terminationGrace = 30 * time.Second
	oneTimer         = settlePeriod + terminationGrace + time.Minute
)

// A scene is a pod whose container a runs app:1 as "old", and whose kubelet reports no generation yet.
type scene struct {
	t       *testing.T
	pod     *corev1.Pod
	draft   record.Draft
	options Options
	now     time.Time
}

func newScene(t *testing.T) *scene {
	s := &scene{t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), pod: &corev1.Pod{}}
	s.options = Options{Gate: gate, GracePeriod: 10 * time.Second, CanAsk: true, Generation: ack.Reading{Made: true}}
	s.pod.Generation = 1
	s.pod.Spec = corev1.PodSpec{NodeName: "node", TerminationGracePeriodSeconds: ptr.To[int64](30), Containers: []corev1.Container{{Name: "a", Image: "app:1"}}}
	s.pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "a", RestartCount: -1}}
	s.shows("old", "app:1", "1")
	return s
}

func (s *scene) status() *corev1.ContainerStatus { return &s.pod.Status.ContainerStatuses[0] }

func (s *scene) container() podview.Container {
	c, _ := podview.Find(&s.pod.Spec, "a")
	return c
}

// shows puts the next container in the status.
func (s *scene) shows(id, image, content string) {
	*s.status() = corev1.ContainerStatus{
		Name: "a", ContainerID: id, Image: image, ImageID: "app@sha256:" + content, RestartCount: s.status().RestartCount + 1,
		Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
	}
}

func (s *scene) write(image string, lastIsAcked bool) {
	c := &s.pod.Spec.Containers[0]
	s.draft.AskImage(s.status(), c.Image, image, c.Image, lastIsAcked)
	s.draft.BeginWait(s.now, time.Hour, settlePeriod)
	c.Image = image
	s.pod.Generation++
}

// observes sets the kubelet's generation, for Go types with the field and without.
func (s *scene) observes(generation int64) {
	s.options.Generation.Observed = generation
	require.NoError(s.t, json.Unmarshal(fmt.Appendf(nil, `{"observedGeneration":%d}`, generation), &s.pod.Status))
}

// look observes the pod and keeps the record.
func (s *scene) look() Facts {
	facts := Pod(s.pod, &s.draft.Record, s.now, s.options)
	s.draft = facts.Record.Edit()
	return facts
}

// end runs the restart to its end, with the kubelet answering at once if it answers at all.
func (s *scene) end(answers bool) (questions int, took time.Duration) {
	start := s.now
	for range 10 {
		if answers {
			s.observes(s.pod.Generation)
		}
		switch facts := s.look(); {
		case facts.Status.Phase == "":
			require.Nil(s.t, facts.Record.Container("a").Restart)
			return questions, s.now.Sub(start)
		case facts.Asks:
			s.draft.Ask(facts.Question)
			s.pod.Generation, questions = facts.Question.Generation(), questions+1
		default:
			s.now = s.now.Add(facts.Status.RequeueAfter)
		}
	}
	require.FailNow(s.t, "the restart does not end")
	return 0, 0
}

func TestAnImageIsProvedByTheFastPathOrByAcknowledgements(t *testing.T) {
	for name, c := range map[string]struct {
		happen    func(*scene)
		questions int
	}{
		"a new ID and other content": {func(s *scene) { s.shows("new", "app:2", "2") }, 0},
		"the same content":           {func(s *scene) { s.shows("new", "app:2", "1") }, 2},
		"the old tag has moved":      {func(s *scene) { s.shows("new", "app:1", "moved") }, 2},
		"a second write": {func(s *scene) {
			s.write("app:3", true)
			s.shows("new", "app:3", "3")
		}, 2},
		"it replaced one that was shown at an acknowledgement": {func(s *scene) {
			s.write("app:3", true)
			s.observes(s.pod.Generation)
			s.look()
			s.shows("new", "app:3", "3")
		}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.write("app:2", true)
			c.happen(s)
			questions, took := s.end(true)
			assert.Equal(t, c.questions, questions)
			assert.Zero(t, took)
		})
	}
}

func TestWithNoAcknowledgementOneTimerCoversEveryStop(t *testing.T) {
	for others, want := range []time.Duration{oneTimer, oneTimer + terminationGrace} {
		s := newScene(t)
		s.write("app:2", true)
		s.shows("new", "app:2", "1")
		if others > 0 {
			s.pod.Spec.Containers = append(s.pod.Spec.Containers, corev1.Container{Name: "b", Image: "app:2"})
			s.draft.AskImage(&corev1.ContainerStatus{Name: "b"}, "app:1", "app:2", "app:1", true)
		}
		start := s.now
		s.look()
		for after, ended := range map[time.Duration]bool{want - time.Second: false, want: true} {
			facts := Pod(s.pod, &s.draft.Record, start.Add(after), s.options)
			assert.Equal(t, ended, facts.Record.Container("a").Restart == nil, "%d others, after %s", others, after)
		}
	}
}

func TestAContainerThatMayHaveBeenToldToStopWaitsItsTerminationGrace(t *testing.T) {
	for name, c := range map[string]struct {
		acked, replaced, answers bool
		want                     time.Duration
	}{
		"it ran at both writes":              {acked: true, answers: true, want: terminationGrace},
		"it ran at both, and none answers":   {acked: true, want: oneTimer},
		"a later one":                        {acked: true, replaced: true, answers: true},
		"a later one, of an overtaken write": {replaced: true, answers: true, want: terminationGrace},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.write("app:2", true)
			if s.write("app:1", c.acked); c.replaced {
				s.shows("new", "app:1", "1")
			}
			_, took := s.end(c.answers)
			assert.Equal(t, c.want, took)
		})
	}
}

func TestNoTimeMakesAFrozenStatusBelievable(t *testing.T) {
	for _, frozen := range []bool{false, true} {
		s := newScene(t)
		s.options.Frozen = frozen
		s.write("app:2", true)
		s.write("app:1", false)
		s.look()
		s.now = s.now.Add(2 * time.Hour)
		s.look()
		assert.Equal(t, frozen, s.draft.Container("a").Restart != nil, "frozen: %t", frozen)
	}
}

func TestASecondWriteWaitsForTheAcknowledgementAndNotForTheOutcome(t *testing.T) {
	failsToPull := func(s *scene) {
		s.status().State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: `Back-off pulling image "app:2"`}}
	}
	for name, c := range map[string]struct {
		happen       func(*scene)
		readsChanges bool
		want         time.Duration
	}{
		"nothing":                        {happen: func(*scene) {}, want: settlePeriod},
		"nothing, and values change":     {happen: func(*scene) {}, readsChanges: true, want: oneTimer},
		"the settle period has passed":   {happen: func(s *scene) { s.now = s.now.Add(settlePeriod) }},
		"an earlier generation":          {happen: func(s *scene) { s.observes(1) }, want: settlePeriod},
		"the generation":                 {happen: func(s *scene) { s.observes(2) }, readsChanges: true},
		"a failed pull names the image":  {happen: failsToPull, readsChanges: true},
		"other content":                  {happen: func(s *scene) { s.shows("new", "app:2", "2") }, readsChanges: true},
		"a new ID with the same content": {happen: func(s *scene) { s.shows("new", "app:1", "1") }, want: settlePeriod},
	} {
		s := newScene(t)
		s.write("app:2", true)
		c.happen(s)
		facts := s.look()
		assert.Equal(t, c.want, facts.AwaitTurn(s.container(), s.status(), c.readsChanges).RequeueAfter, name)
	}
}

func TestValuesThatHaveComeBackWaitForAnAcknowledgement(t *testing.T) {
	for name, c := range map[string]struct {
		observed int64
		asked    ack.Question
		after    time.Duration
		want     api.Phase
	}{
		"answered":                        {observed: 1, asked: "1"},
		"not asked yet":                   {observed: 1, after: oneTimer, want: outcome.Waiting},
		"nobody to ask":                   {after: oneTimer - time.Second, want: outcome.Waiting},
		"nobody to ask, and time is over": {after: oneTimer},
	} {
		s := newScene(t)
		s.draft.NoteEnv("a", "old", "values", false)
		s.draft.BeginWait(s.now, time.Hour, settlePeriod)
		s.draft.Ask(c.asked)
		s.observes(c.observed)
		s.now = s.now.Add(c.after)
		facts := s.look()
		assert.Equal(t, c.want, facts.AwaitEnv(s.container(), facts.Record.Container("a")).Phase, name)
	}
}

func TestTheGracePeriodStartsWhenTheCloseIsAcknowledged(t *testing.T) {
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue}
	echo := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse, Message: `the status of pod readiness gate "` + gate + `" is not "True", but False`}
	unready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse, Message: "containers with unready status: [a]"}
	for name, c := range map[string]struct {
		ready        corev1.PodCondition
		asked        ack.Question
		observed     int64
		after        time.Duration
		closedAfter  time.Duration
		starts, asks bool
	}{
		"the echo":                            {ready: echo, asked: "False", starts: true},
		"still Ready":                         {ready: ready, asked: "False", observed: 1, after: time.Minute},
		"an echo that may be an earlier one":  {ready: echo, after: time.Minute, asks: true},
		"unready, and it can be asked":        {ready: unready, asked: "False", observed: 1, after: time.Minute, asks: true},
		"unready, and it has answered":        {ready: unready, asked: "1", observed: 1, starts: true},
		"unready, and it cannot be asked":     {ready: unready, after: settlePeriod - time.Second},
		"unready for the whole settle period": {ready: unready, after: settlePeriod, starts: true},
		"closed again in mid-wait":            {ready: unready, closedAfter: time.Minute, after: time.Minute + settlePeriod - time.Second},
		"closed again, a settle period ago":   {ready: unready, closedAfter: time.Minute, after: time.Minute + settlePeriod, starts: true},
		"closed by a clock that is far ahead": {ready: unready, closedAfter: time.Hour, after: settlePeriod, starts: true},
	} {
		s := newScene(t)
		s.pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: gate}}
		s.pod.Status.Conditions = []corev1.PodCondition{
			c.ready, {Type: corev1.ContainersReady, Status: corev1.ConditionFalse},
			{Type: gate, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(s.now.Add(c.closedAfter))},
		}
		s.draft.BeginDrain()
		s.draft.BeginWait(s.now, time.Hour, settlePeriod)
		s.draft.Ask(c.asked)
		s.observes(c.observed)
		s.now = s.now.Add(c.after)

		facts := s.look()
		var until *time.Time
		if c.starts {
			until = ptr.To(s.now.Add(s.options.GracePeriod))
		}
		assert.Equal(t, until, facts.Record.Drain().Until, name)
		assert.Equal(t, c.starts, facts.Draining.Phase == "", name)
		assert.Equal(t, c.asks, facts.Asks, name)
	}
}
