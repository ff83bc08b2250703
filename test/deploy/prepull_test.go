//go:build linux

package deploy

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/node"
)

const restrictedSet = `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: web, annotations: {podupdate.io/in-place: "true", podupdate.io/pre-pull: "true"}}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      readinessGates: [{conditionType: InPlaceUpdateReady}]
      securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
      containers: [{name: app, image: %q, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]
`

func TestPrePullKeepsAPodServingInARestrictedNamespace(t *testing.T) {
	s := newStage(t)
	registry := node.NewRegistry(t)
	s.kubectl("label namespace/" + s.Namespace + " pod-security.kubernetes.io/enforce=restricted")
	s.Eventually("the restricted level", func() bool {
		out, err := s.try("kubectl", "-n", s.Namespace, "run", "plain", "--image=app", "--dry-run=server")
		return err != nil && strings.Contains(out, "violates PodSecurity")
	})
	s.install()
	s.create(fmt.Sprintf(restrictedSet, cluster.Image("v1")))
	before := s.rolledOut("statefulset/web")
	assertUntouched := func() {
		t.Helper()
		now := s.Read(before)
		s.assertInPlace(before, now, "v1", 0)
		assert.Equal(t, before.Spec, now.Spec)
		assert.Equal(t, condition.Get(before, corev1.PodReady), condition.Get(now, corev1.PodReady), "it has been Ready throughout")
	}
	awaitWarning := func(reason, words string) {
		t.Helper()
		s.Eventually("the warning "+reason, func() bool {
			return strings.Contains(s.kubectl("get events -o jsonpath={.items[*].message} --field-selector involvedObject.name=web,type=Warning,reason="+reason), words)
		})
	}

	t.Log("without the binding, the rollout stalls")
	s.kubectl("set image statefulset/web app=" + registry.Name("mistyped"))
	awaitWarning("Error", `cannot create resource "pods"`)
	assertUntouched()

	t.Log("a mistyped tag stalls it, and leaves no pulling pod")
	s.kubectl("create rolebinding podupdate-prepull --clusterrole podupdate-workload-prepull --serviceaccount " + system + ":podupdate-workload")
	awaitWarning("ImagePullFailed", registry.Name("mistyped"))
	s.Eventually("no pulling pod", func() bool { return len(s.pods()) == 1 })
	assertUntouched()

	t.Log("the pod serves for as long as a pull takes")
	var pulling atomic.Bool
	held, release := context.WithCancel(s.Ctx)
	defer release()
	s.kubectl("set image statefulset/web app=" + registry.Slow("slow", "v2", func() { pulling.Store(true); <-held.Done() }))
	s.Eventually("the pull", pulling.Load)
	assert.NotEmpty(t, s.kubectl("get pods -o name -l podupdate.io/pull"))
	assertUntouched()
	release()
	s.assertInPlace(before, s.rolledOut("statefulset/web"), "v2", 1)
}
