package target

import (
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/canon"
	"github.com/podupdate/podupdate/internal/kuberules"
)

// QuickChanges is [Target.ImmutableChanges] between two templates, where it can tell without their stamps. It
// leaves out what they have alike, which is most of a template and of a fingerprint's cost.
func (t *Target) QuickChanges(from *Target) (paths []string, known bool) {
	if t.sameShape(from) {
		return nil, true
	}
	a, b := &from.Template.Spec, &t.Template.Spec
	// The host's network decides what a port means, and a gate may come from the options.
	if !t.complete || !from.complete || a.HostNetwork || b.HostNetwork || !slices.Equal(a.ReadinessGates, b.ReadinessGates) {
		return nil, false
	}
	x, y := kuberules.WithoutInPlace(*from.Template), kuberules.WithoutInPlace(*t.Template)
	dropAlikeInContainers(x.Spec.InitContainers, y.Spec.InitContainers)
	dropAlikeInContainers(x.Spec.Containers, y.Spec.Containers)
	dropAlike(&x.Spec, &y.Spec)
	// One is the default of the other.
	x.Spec.ServiceAccountName, x.Spec.DeprecatedServiceAccount = a.ServiceAccountName, a.DeprecatedServiceAccount
	y.Spec.ServiceAccountName, y.Spec.DeprecatedServiceAccount = b.ServiceAccountName, b.DeprecatedServiceAccount
	before, errBefore := canon.Of(x)
	after, errAfter := canon.Of(y)
	if errBefore != nil || errAfter != nil {
		return nil, false
	}
	paths, err := before.Fingerprint(canon.Unordered).Diff(after.Fingerprint(canon.Unordered))
	return paths, err == nil
}

func dropAlikeInContainers(a, b []corev1.Container) {
	for i := range min(len(a), len(b)) {
		if name := a[i].Name; name == b[i].Name {
			dropAlike(&a[i], &b[i])
			a[i].Name, b[i].Name = name, name
		}
	}
}

func dropAlike[T corev1.PodSpec | corev1.Container](a, b *T) {
	x, y := reflect.ValueOf(a).Elem(), reflect.ValueOf(b).Elem()
	for i := range x.NumField() {
		if p, q := x.Field(i), y.Field(i); !p.IsZero() && reflect.DeepEqual(p.Addr().Interface(), q.Addr().Interface()) {
			p.SetZero()
			q.SetZero()
		}
	}
}
