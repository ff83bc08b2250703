package record

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/podview"
)

func withImage(image string) podview.Container {
	c := containerA()
	c.Image = image
	return c
}

// writeBoth changes an image, and a label that had these values until then. Status shows the ID.
func (d *Draft) writeBoth(id, from, to, values string) {
	d.NoteEnv(withImage(from), id, values, Once)
	d.AskImage(&corev1.Pod{}, runningAs(id), ImageChange{From: from, To: to, Values: values})
}

func TestAContainerThatOutlivesARollbackHasTheValuesOfItsImage(t *testing.T) {
	var d Draft
	d.writeBoth("old", "app:1", "app:2", "first")
	d.writeBoth("new", "app:2", "app:3", "second")
	d.writeBoth("new", "app:3", "app:2", "third")
	d.Restarted(withImage("app:2"), runningAs("new"))
	assert.Equal(t, &Env{ContainerID: "new", Values: "second"}, d.Container("a").Env)
}

func TestAnImageUnderWhichAValueChangedVouchesForNone(t *testing.T) {
	var d Draft
	d.writeBoth("old", "app:1", "app:2", "first")
	d.NoteEnv(withImage("app:2"), "old", "second", Once)
	d.writeBoth("old", "app:2", "app:3", "third")
	assert.Equal(t, ValuesByImage{imageKey("app:1"): "first", imageKey("app:2"): ""}, d.Container("a").Restart.Values)
}

func TestValuesAreFollowedOnlyWhileEveryImageIsListed(t *testing.T) {
	var d Draft
	for i := range MaxEarlier + 3 {
		d.writeBoth("old", fmt.Sprint("app:", i), fmt.Sprint("app:", i+1), fmt.Sprint(i))
		assert.Equal(t, i >= MaxEarlier, d.Container("a").Restart.Values == nil, i)
	}
}

func TestValuesThatCameBackUnderVersion1VouchForNoEarlierImage(t *testing.T) {
	stored := Record{progress: Progress{Containers: map[string]*Container{"a": {
		Env:     &Env{ContainerID: "old", Values: "first", Restarted: true},
		Restart: &Restart{ContainerID: "old", Writes: 2, Earlier: []string{"app:1"}, Before: "app:2"},
	}}}}
	d := stored.Edit()
	d.NoteEnv(containerA(), "old", "first", Once)
	d.AskImage(&corev1.Pod{}, runningAs("old"), ImageChange{From: "app:3", To: "app:4", Values: "first"})
	assert.Empty(t, d.Container("a").Restart.Values)
}
