package inplace_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace"
)

func TestBudgetKeepsAPausedPodsPlaceAcrossARestart(t *testing.T) {
	r := newBudgetRig(t)
	target, err := inplace.NewTarget(&corev1.PodTemplateSpec{Spec: budgetSpec("v2", "100m")},
		inplace.TargetOptions{Pauses: []inplace.PausePoint{inplace.PauseBeforeDrain}})
	require.NoError(t, err)
	require.NotNil(t, r.reconcile(r.refresh(r.Pods())[2], target).Pause)

	r.restart()
	pods := r.refresh(r.Pods())
	assert.Equal(t, inplace.ReasonHeld, r.reconcile(pods[0], target).Reason)
	assert.Equal(t, inplace.ReasonPaused, r.reconcile(pods[2], target).Reason)

	_, err = r.updater.Resume(r.Ctx, pods[2], target, inplace.PauseBeforeDrain)
	require.NoError(t, err)
	r.restart()
	pods = r.refresh(r.Pods())
	assert.Equal(t, inplace.ReasonHeld, r.reconcile(pods[0], target).Reason)
	assert.Equal(t, inplace.ReasonDraining, r.reconcile(pods[2], target).Reason)
}

func TestBudgetSpendsOnAllOfAGroupOrOnNone(t *testing.T) {
	r := newBudgetRig(t)
	pods, calls, failure := r.Pods(), 0, errors.New("no answer")
	require.NoError(t, r.budget.Refresh(r.Ctx, pods, budgetReplicas, 2))
	spend := func(group ...*corev1.Pod) (bool, error) {
		return r.budget.SpendGroup(group, func() error { calls++; return failure })
	}

	spent, err := spend(pods[:3]...)
	require.NoError(t, err)
	assert.False(t, spent)
	_, err = spend(pods[0], pods[0])
	require.ErrorContains(t, err, "listed twice")
	spent, err = spend(pods[2:]...)
	assert.True(t, spent)
	assert.Same(t, failure, err)
	assert.Equal(t, 1, calls)
	assert.False(t, r.hasRoomFor(pods[0]))
}
