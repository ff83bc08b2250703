package record

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podupdate/podupdate/internal/podview"
)

func containerA() podview.Container {
	return podview.Container{Container: &corev1.Container{Name: "a"}}
}

func runningAs(id string) *corev1.ContainerStatus {
	return &corev1.ContainerStatus{Name: "a", ContainerID: id, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}
}

func TestAContainerMayHaveAnyValuesThatThePodHasHadSinceItsNote(t *testing.T) {
	var d Draft
	d.NoteEnv(containerA(), "old", "first", Once)
	look := EnvLook{Name: "a", ContainerID: "new", Present: "second", Wanted: "third", Changing: true}
	assert.Equal(t, Stale, d.JudgeEnv(look), "the pod has never had the third")

	d.NoteEnv(containerA(), "old", "second", Once)
	look.Present, look.Wanted = "third", "second"
	assert.Equal(t, InDoubt, d.JudgeEnv(look))
}

func TestAContainerThatFollowsAnOvertakenRestartMayHaveEitherValues(t *testing.T) {
	d := Draft{Record{Progress{Containers: map[string]*Container{"a": {Env: &Env{ContainerID: "new", Values: "first", Overtaken: true}}}}}}
	look := EnvLook{Name: "a", ContainerID: "new", Present: "first", Wanted: "first"}
	assert.Equal(t, Fresh, d.JudgeEnv(look), "both are the wanted ones")

	look.Present, look.Changing = "second", true
	assert.Equal(t, InDoubt, d.JudgeEnv(look))
}

func TestAFailedPullIsSavedAgainForAnotherContainerID(t *testing.T) {
	var stored Draft
	stored.AskImage(&corev1.Pod{}, runningAs("old"), ImageChange{From: "app:1", To: "app:typo"})
	stored.ImageUnpulled(runningAs("old"), "not found")
	stored.progress.State = Disrupting

	d := stored.Edit()
	d.ImageUnpulled(runningAs("old"), "still not found")
	assert.False(t, d.MustReplace(&stored.Record))
	d.ImageUnpulled(runningAs("crashed meanwhile"), "not found")
	assert.True(t, d.MustReplace(&stored.Record))
}

func TestNoSecondRestartIsAwaitedOfANewImageThatHasItsSize(t *testing.T) {
	size := corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")}}
	container, _ := podview.FindSized(&corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "a", Resources: size}}}}, "a")
	for shown, awaited := range map[string]bool{"1": true, "2": false} {
		var d Draft
		d.AskImage(&corev1.Pod{}, runningAs("old"), ImageChange{From: "app:1", To: "app:2"})
		d.AwaitResize("a", true)
		status := runningAs("new")
		status.Resources = &corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(shown)}}
		d.Restarted(container, status)
		assert.Equal(t, awaited, d.Container("a").Restart != nil, "with %s CPUs shown", shown)
	}
}

func TestAnImageThatHasReturnedTwiceMayHaveStartedInBetween(t *testing.T) {
	for history, once := range map[string]bool{
		"app:1 app:2 app:1":                    true,
		"app:1 app:2 app:3 app:4 app:1":        true,
		"app:1 app:2 app:3 app:2 app:1":        true,
		"app:1 app:2 app:1 app:2 app:1":        false,
		"app:1 app:2 app:1 app:3 app:4 app:1":  false,
		"app:1 app:2 mirror/app:1 app:3 app:1": false,
	} {
		var d Draft
		images := strings.Fields(history)
		for i, to := range images[1:] {
			d.AskImage(&corev1.Pod{}, runningAs("old"), ImageChange{From: images[i], To: to})
		}
		assert.Equal(t, once, d.Container("a").Restart.HasReturnedOnce("app:1"), history)
	}
}

// The first release would drop the count, and trust a container that it must not.
func TestACountOfEnvChangesNeedsTheSecondVersion(t *testing.T) {
	for times, version := range map[Times]int{Once: 1, AtMostOnce: 2} {
		var d Draft
		d.NoteEnv(containerA(), "old", "first", times)
		assert.Equal(t, version, d.progress.leastVersion())
	}
}

func TestAContainerThatCrashedUnderItsFirstImageIsNoSignThatAWriteWasSeen(t *testing.T) {
	crash := corev1.ContainerStateTerminated{ExitCode: 1}
	for name, c := range map[string]struct {
		image, imageID string
		exit           corev1.ContainerStateTerminated
		overtaken      bool
	}{
		"shown by another name":         {"app:stable", "first", crash, true},
		"the tag has moved":             {"app:1", "moved", crash, true},
		"the new image has crashed":     {"app:2", "second", crash, false},
		"stopped, for the same content": {"app:1", "first", corev1.ContainerStateTerminated{}, false},
		"a child ran out of memory":     {"app:1", "first", corev1.ContainerStateTerminated{Reason: "OOMKilled"}, true},
	} {
		var d Draft
		status := runningAs("old")
		status.ImageID = "first"
		d.NoteEnv(containerA(), "old", "values", Once)
		d.AskImage(&corev1.Pod{}, status, ImageChange{From: "app:1", To: "app:2"})
		status = runningAs("new")
		status.Image, status.ImageID, status.RestartCount = c.image, c.imageID, 1
		status.LastTerminationState.Terminated = &c.exit
		d.AskImage(&corev1.Pod{}, status, ImageChange{From: "app:2", To: "app:1"})
		assert.Equal(t, c.overtaken, d.Container("a").Env.Overtaken, name)
	}
}

func TestARollbackAfterAResizeIsOvertakenWithNoSignThatTheImageWasSeen(t *testing.T) {
	pod, there, back := &corev1.Pod{}, ImageChange{From: "app:1", To: "app:2"}, ImageChange{From: "app:2", To: "app:1"}
	resized := func(id string, code int32) *corev1.ContainerStatus {
		status := runningAs(id)
		status.RestartCount, status.LastTerminationState.Terminated = 1, &corev1.ContainerStateTerminated{ExitCode: code}
		return status
	}
	begin := func(status *corev1.ContainerStatus) (d Draft) {
		d.AskRestart(runningAs("old"), false)
		d.NoteEnv(containerA(), status.ContainerID, "values", Once)
		d.AskImage(pod, status, there)
		return d
	}

	d := begin(resized("new", 0))
	d.AskImage(pod, resized("new", 0), back)
	assert.True(t, d.Container("a").Env.Overtaken, "the resized container still runs")

	d = begin(resized("", 137))
	d.AskImage(pod, resized("new", 137), back)
	assert.True(t, d.Container("a").Env.Overtaken, "status had no ID")

	d = begin(resized("new", 0))
	d.AskImage(pod, resized("new", 0), back)
	d.ImageDropped(resized("new", 0))
	d.AskImage(pod, resized("new", 0), back)
	assert.True(t, d.Container("a").Env.Overtaken, "the first try was dropped")
}
