package inplace_test

import (
	"testing"
	"time"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

func TestASlowKubeletsWordOnTheOldImageDoesNotStallItsFix(t *testing.T) {
	for tag, reason := range map[string]inplace.Reason{"bad": inplace.ReasonImagePullFailed, "crash": inplace.ReasonContainerCrashed} {
		r := running(t)
		r.aim(a(image(tag))).reaches(inplace.Stalled, reason)
		r.aim(a(image("2"))).send()
		// The kubelet tries the old image once more.
		r.clock.Step(9 * time.Second)
		r.move(fake.Act, fake.Publish)
		r.expect(inplace.Waiting, inplace.ReasonRestarting)
		r.finishesTruly()
	}
}
