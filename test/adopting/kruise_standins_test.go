package adopting_test

import (
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/test/adopting/internal/revisionadapter"
)

// This file has stand-ins for the names of Kruise's that the glue uses.

type Interface interface {
	CanUpdateInPlace(from, to *appsv1.ControllerRevision, opts *UpdateOptions) bool
	Update(pod *corev1.Pod, from, to *appsv1.ControllerRevision, opts *UpdateOptions) UpdateResult
	Refresh(pod *corev1.Pod, opts *UpdateOptions) RefreshResult
}

type UpdateResult struct {
	InPlaceUpdate      bool
	UpdateErr          error
	DelayDuration      time.Duration
	NewResourceVersion string
}

type RefreshResult struct {
	RefreshErr    error
	DelayDuration time.Duration
}

// kruiseGlobals has what Kruise keeps in the variables of its packages. Every gate is on.
type kruiseGlobals struct {
	sync.Mutex
	server             *version.Info
	DefaultFeatureGate allGates

	InPlaceWorkloadVerticalScaling, InPlaceUpdateEnvFromMetadata, RecreatePodWhenChangeVCTInCloneSetGate string
}

func (g *kruiseGlobals) GetCurrentServerVersion() *version.Info { return g.server }

type allGates struct{}

func (allGates) Enabled(string) bool { return true }

var (
	utilclient            = &kruiseGlobals{}
	utilfeature, features = utilclient, utilclient
	Clock                 = clock.RealClock{}
)

// newGlue lets tests of several servers share the one variable for the version.
func newGlue(c client.Client, server *version.Info) Interface {
	utilclient.Lock()
	defer utilclient.Unlock()
	utilclient.server = server
	return New(c, revisionadapter.Label{})
}
