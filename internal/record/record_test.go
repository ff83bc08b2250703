package record

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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

func TestOnlyTheNotedContainerHasKnownValues(t *testing.T) {
	for name, c := range map[string]struct {
		id, wanted string
		want       Freshness
	}{
		"the noted one, and its values are wanted": {"old", "first", Fresh},
		"the noted one, and others are":            {"old", "third", Stale},
		"a later one, and the first values":        {"new", "first", InDoubt},
		"a later one, and the values in between":   {"new", "second", InDoubt},
		"a later one, and the present values":      {"new", "third", InDoubt},
	} {
		var d Draft
		d.NoteEnv("a", "old", "first", false)
		d.NoteEnv("a", "old", "second", false)
		look := EnvLook{Name: "a", ContainerID: c.id, Present: "third", Wanted: c.wanted, Changing: c.wanted != "third"}
		assert.Equal(t, c.want, d.JudgeEnv(look), name)
	}
}

func TestARestartBringsTheNewValuesOnlyInALaterContainerAndIfNoWriteWasOvertaken(t *testing.T) {
	for name, c := range map[string]struct {
		acked               bool
		atRollback, endedAs string
		want                Freshness
	}{
		"a later container":                {true, "old", "new", Fresh},
		"the container of the note":        {true, "old", "old", Stale},
		"the one that ran at the rollback": {true, "crashed", "crashed", InDoubt},
		"a later one, overtaken":           {false, "old", "new", InDoubt},
	} {
		var d Draft
		d.NoteEnv("a", "old", "first", false)
		d.AskImage(runningAs("old"), "app:1", "app:2", "app:1", true)
		d.AskImage(runningAs(c.atRollback), "app:2", "app:1", "app:2", c.acked)
		d.Restarted(containerA(), runningAs(c.endedAs))
		assert.Equal(t, c.want, d.JudgeEnv(EnvLook{Name: "a", ContainerID: c.endedAs, Present: "second", Wanted: "second"}), name)
	}
}

func TestAFailedPullChangesTheRecordOnceForEachContainer(t *testing.T) {
	now := time.Now()
	var stored Draft
	stored.AskImage(runningAs("old"), "app:1", "app:typo", "app:1", true)
	stored.See(runningAs("old"), true, now)
	stored.ImageUnpulled("a", "not found")

	for id, saved := range map[string]bool{"old": false, "crashed meanwhile": true} {
		d := stored.Edit()
		d.See(runningAs(id), true, now.Add(time.Minute))
		d.ImageUnpulled("a", "still not found")
		assert.Equal(t, saved, d.Encode() != stored.Encode(), id)
	}
}

func TestNoSecondRestartIsAwaitedOfANewImageThatHasItsSize(t *testing.T) {
	size := corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")}}
	container, _ := podview.FindSized(&corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "a", Resources: size}}}}, "a")
	for shown, awaited := range map[string]bool{"1": true, "2": false} {
		var d Draft
		d.AskImage(runningAs("old"), "app:1", "app:2", "app:1", true)
		d.AwaitResize("a", true)
		status := runningAs("new")
		status.Resources = &corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(shown)}}
		d.Restarted(container, status)
		assert.Equal(t, awaited, d.Container("a").Restart != nil, "with %s CPUs shown", shown)
	}
}

func TestAnUnacknowledgedWriteIsOvertakenIfAnEarlierImageMayReturn(t *testing.T) {
	for history, overtaken := range map[string]bool{
		"app:1 app:2":                   false,
		"app:1 app:2 app:3":             false,
		"app:1 app:2 app:1":             true,
		"app:1 app:2 mirror/app:1":      true,
		"app:1 app:2 app:3 app:4 app:1": true,
		"app:1 app:2 app:1 app:2 app:1": true,
	} {
		for _, acked := range []bool{false, true} {
			var d Draft
			images := strings.Fields(history)
			for i, to := range images[1:] {
				d.AskImage(runningAs("old"), images[i], to, images[i], acked)
			}
			assert.Equal(t, overtaken && !acked, d.Container("a").Restart.Overtaken, "%s, acknowledged: %t", history, acked)
		}
	}
}

func TestNothingButAnAcknowledgementShowsThatTheImageWasSeen(t *testing.T) {
	exited := func(id, image string, code int32) *corev1.ContainerStatus {
		status := runningAs(id)
		status.Image, status.ImageID, status.RestartCount = image, image, 1
		status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: code}
		return status
	}
	there := func(d *Draft, status *corev1.ContainerStatus) { d.AskImage(status, "app:1", "app:2", "app:1", false) }
	back := func(d *Draft, status *corev1.ContainerStatus) { d.AskImage(status, "app:2", "app:1", "app:2", false) }
	for name, status := range map[string]*corev1.ContainerStatus{
		"a crash":       exited("new", "app:1", 1),
		"another name":  exited("new", "app:stable", 1),
		"a gentle stop": exited("new", "app:1", 0),
		"a kill":        exited("new", "app:1", 137),
		"no ID":         exited("", "app:1", 137),
	} {
		var afterImage, afterResize Draft
		there(&afterImage, runningAs("old"))
		back(&afterImage, status)
		assert.True(t, afterImage.Container("a").Restart.Overtaken, name)

		afterResize.AskRestart(runningAs("old"), "", true)
		there(&afterResize, status)
		back(&afterResize, status)
		assert.True(t, afterResize.Container("a").Restart.Overtaken, "%s, after a resize", name)

		afterResize.ImageDropped(status)
		back(&afterResize, status)
		assert.True(t, afterResize.Container("a").Restart.Overtaken, "%s, after a try that was dropped", name)
	}
}

func TestAnOlderRecordIsReadWithEveryDoubtAtItsWorst(t *testing.T) {
	for name, c := range map[string]struct{ old, want string }{
		"a proof starts over": {
			`"containers":{"a":{"restart":{"containerID":"c1","writes":1,"before":"app:1","arrived":true},"settling":{"containerID":"c2","syncs":2}}}`,
			`"containers":{"a":{"restart":{"containerID":"c1","writes":1,"before":"app:1"}}}`,
		},
		"earlier images": {
			`"containers":{"a":{"restart":{"containerID":"c1","lastID":"c2","writes":2,"before":"app:2","earlier":["app:1"]}}}`,
			`"containers":{"a":{"restart":{"containerID":"c2","writes":2,"before":"app:2","overtaken":true}}}`,
		},
		"an overtaken note with no restart": {
			`"containers":{"a":{"env":{"containerID":"c1","values":"x","overtaken":true}}},"drain":{}`,
			`"containers":{"a":{"env":{"containerID":"c1"}}},"drain":{}`,
		},
		"an agent":   {`"containers":{"a":{"restart":{"writes":1,"agent":true}}}`, `"containers":{"a":{"restart":{"writes":1,"by":"agent"}}}`},
		"a stranger": {`"containers":{"a":{"restart":{"writes":0,"foreign":true}}}`, `"containers":{"a":{"restart":{"writes":0,"by":"stranger"}}}`},
		"an unsure drain starts over": {
			`"settleMillis":5000,"drain":{"unsure":true,"until":"2030-01-01T00:00:00Z"}`, `"settleMillis":5000,"drain":{}`,
		},
		"a drain that has led to a restart is over": {
			`"since":"2030-01-01T00:00:00Z","containers":{"a":{"restart":{"writes":1}}},"drain":{}`,
			`"since":"2030-01-01T00:00:00Z","containers":{"a":{"restart":{"writes":1}}},"drain":{"until":"2030-01-01T00:00:00Z"}`,
		},
	} {
		for _, version := range []string{"1", "2"} {
			read, err := Read(map[string]string{progressKey: `{"version":` + version + `,"state":"Disrupting",` + c.old + "}"}, progressKey)
			require.NoError(t, err, name)
			assert.JSONEq(t, `{"version":3,"state":"Disrupting",`+c.want+"}", read.Encode(), name)
		}
	}
}
