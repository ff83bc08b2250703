package main

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/podupdate/podupdate/examples/controller/api"
	"github.com/podupdate/podupdate/inplace"
)

// rollouts holds each set's rollout from one pass to the next.
type rollouts struct {
	live  client.Reader
	mu    sync.Mutex
	bySet map[types.NamespacedName]*rollout
}

// of returns the set's rollout. A new set of an old name starts afresh.
func (rs *rollouts) of(set *api.PodSet) *rollout {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	key := client.ObjectKeyFromObject(set)
	if ro := rs.bySet[key]; ro == nil || ro.set.UID != set.UID {
		selection := []client.ListOption{client.InNamespace(set.Namespace), client.MatchingLabels{api.SetLabel: set.Name}}
		rs.bySet[key] = &rollout{
			set: set, selection: selection, budget: inplace.NewBudget(rs.live, inplace.BudgetOptions{Selection: selection}),
			written: set.Status, lastRecreation: set.Status.LastRecreation,
		}
	}
	return rs.bySet[key]
}

func (rs *rollouts) forget(set types.NamespacedName) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	delete(rs.bySet, set)
}

// changed maps a pod or a claim to its set, and notes which pod needs a visit.
func (rs *rollouts) changed(_ context.Context, object client.Object) []reconcile.Request {
	set := types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetLabels()[api.SetLabel]}
	if set.Name == "" {
		return nil
	}
	pod := object.GetName()
	if _, isClaim := object.(*corev1.PersistentVolumeClaim); isClaim {
		pod = object.GetAnnotations()[api.PodAnnotation]
	}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if ro := rs.bySet[set]; ro != nil {
		ro.noteChange(pod)
	}
	return []reconcile.Request{{NamespacedName: set}}
}
