//go:build linux

package deploy

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/workload"
	"github.com/podupdate/podupdate/test/internal/operator"
)

func TestThePolicyStopsNothingButADeleteForAnUpdate(t *testing.T) {
	s := newStage(t)
	operator.Keep(t, s.Cluster, source)
	// No node takes these pods, so they stay as the test leaves them.
	create := s.command(s.Ctx, "kubectl", "-n", s.Namespace, "create", "-f", "-")
	var sets strings.Builder
	for name, value := range map[string]string{"served": "operator", "other": "false"} {
		fmt.Fprintf(&sets, `---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: %s, annotations: {podupdate.io/in-place: %q}}
spec: {replicas: 3, ordinals: {start: 9}, podManagementPolicy: Parallel, selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {schedulerName: none,
    readinessGates: [{conditionType: InPlaceUpdateReady}], containers: [{name: app, image: app}]}}}
`, name, value)
	}
	create.Stdin = strings.NewReader(sets.String())
	out, err := create.CombinedOutput()
	require.NoError(t, err, "%s", out)
	t.Cleanup(func() { s.kubectl("delete statefulsets --all") })
	s.Eventually("the pods", func() bool { return len(s.pods()) == 6 })

	mayDelete := func(pod, controller string) bool {
		out, err := s.try("kubectl", "-n", s.Namespace, "delete", "--dry-run=server", "pod/"+pod, "--as=system:serviceaccount:kube-system:"+controller)
		assert.True(t, err == nil || strings.Contains(out, "updated in place"), out)
		return err == nil
	}
	s.Eventually("the policy", func() bool { return !mayDelete("served-9", "statefulset-controller") })
	assert.False(t, mayDelete("served-11", "statefulset-controller"))
	assert.True(t, mayDelete("served-11", "node-controller"))
	assert.True(t, mayDelete("other-9", "statefulset-controller"))

	failed := s.kubectl("get pod/served-10 -o jsonpath={.metadata.uid}")
	s.kubectl(`patch pod/served-10 --subresource=status -p {"status":{"phase":"Failed"}}`)
	s.kubectl("scale statefulset/served --replicas=2")
	s.Eventually("a scale-down, and a successor for the failed pod", func() bool {
		return len(s.pods()) == 5 && !strings.Contains(fmt.Sprint(s.uids()), failed)
	})

	s.kubectl("delete statefulset/served --cascade=orphan")
	assert.False(t, mayDelete("served-9", "statefulset-controller"), "a delete that comes late")
	assert.True(t, mayDelete("served-9", "node-controller"))
}

func TestKstatusReadsAResultsConditions(t *testing.T) {
	s := newStage(t)
	if s.Minor < 36 {
		t.Skip("only newer nodes come with kstatus")
	}
	for phase, want := range map[inplace.Phase]string{inplace.Done: "Current", inplace.Waiting: "InProgress", inplace.Stalled: "Failed", inplace.NeedsRecreate: "Failed"} {
		var conditions []metav1.Condition
		workload.Result{Status: inplace.Status{Phase: phase}}.SetConditions(&conditions, 2, nil)
		text, err := json.Marshal(conditions)
		require.NoError(t, err)
		kstatus := s.command(s.Ctx, "kstatus")
		kstatus.Stdin = strings.NewReader(`{"apiVersion": "example.test/v1", "kind": "Database", "metadata": {"generation": 2},
			"status": {"observedGeneration": 2, "conditions": ` + string(text) + `}}`)
		out, err := kstatus.CombinedOutput()
		require.NoError(t, err, "%s", out)
		assert.Equal(t, want+"\n", string(out), phase)
	}
}
