// Package revisionadapter stands in for the package of that name in Kruise, so that the glue of
// docs/kruise.md compiles as it is pasted.
package revisionadapter

import (
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Interface is the part that the glue calls.
type Interface interface {
	WriteRevisionHash(pod metav1.Object, hash string)
}

// Label is an [Interface] for a pod that has no labels yet.
type Label struct{}

// WriteRevisionHash implements [Interface].
func (Label) WriteRevisionHash(pod metav1.Object, hash string) {
	pod.SetLabels(map[string]string{appsv1.ControllerRevisionHashLabelKey: hash})
}
