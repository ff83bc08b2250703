package inplace_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podupdate/podupdate/inplace"
)

func TestAnOldInfeasibleIsNotHeldAgainstAnotherContainersResize(t *testing.T) {
	r := running(t, a("resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}]"), b(cpu("100m")))
	r.aim(a(cpu("8"))).reconcile()
	r.settle()

	// b's resize goes first, and is infeasible for as long as a's stands, which takes a drain to undo.
	r.aim(a("resources: {requests: {memory: 96Mi}}"), b(cpu("200m"))).reconcile()
	r.pass(6 * time.Second)
	require.Equal(t, inplace.Waiting, r.reconcile().Phase)
	require.False(t, r.gateOpen(), "the kubelet is about to restart a")
	r.finish()
	require.Equal(t, list("a"), r.restarted())
}

func TestAContainerThatOutlastsEveryUndoneChangeIsNotInDoubt(t *testing.T) {
	r := running(t, a(readsAppLabel))
	r.aim(labels("app: other"), a(image("2"))).write()
	r.aim(labels("app: other"), a(image("3"))).sendAhead()
	r.aim(labels("app: other"), a(image("2"))).sendAhead()
	r.aim().sendAhead()
	r.finish()
	require.Empty(t, r.restarted())
}
