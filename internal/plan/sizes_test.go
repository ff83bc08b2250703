package plan

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/yaml"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/kuberules"
	"github.com/podupdate/podupdate/internal/outcome"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/record"
	"github.com/podupdate/podupdate/internal/target"
)

func TestAResizeIsPlannedWithNoTemplate(t *testing.T) {
	pod := &corev1.Pod{}
	require.NoError(t, yaml.Unmarshal([]byte(`
spec:
  nodeName: node
  containers:
  - {name: a, resources: {requests: {cpu: 1, memory: 1Gi}}, resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}]}
  - {name: b, env: [{name: CPU, valueFrom: {resourceFieldRef: {resource: requests.cpu}}}]}`), pod))
	v := version.MajorMinor(1, 36)
	for name, c := range map[string]struct {
		container string
		wanted    podview.Amounts
		verdict   api.Verdict
		restarts  []string
		to        podview.Amounts
	}{
		"what it has":       {container: "a", wanted: podview.Amounts{podview.CPURequest: "1"}, verdict: outcome.UpToDate},
		"CPU":               {"a", podview.Amounts{podview.CPURequest: "2"}, outcome.InPlace, nil, podview.Amounts{"2", "", "1Gi", ""}},
		"memory":            {"a", podview.Amounts{podview.MemoryRequest: "2Gi"}, outcome.InPlace, []string{"a"}, podview.Amounts{"1", "", "2Gi", ""}},
		"an env var's":      {container: "b", wanted: podview.Amounts{podview.CPURequest: "2"}, verdict: outcome.Recreate},
		"no such container": {container: "c", wanted: podview.Amounts{podview.CPURequest: "2"}, verdict: outcome.Recreate},
	} {
		t.Run(name, func(t *testing.T) {
			work, err := ForSizes(pod, map[string]podview.Amounts{c.container: c.wanted}, target.Options{}, record.Record{},
				kuberules.Cluster{Cluster: api.Cluster{Version: v, Kubelet: v, Resize: kuberules.ResizeSubresource}})
			require.NoError(t, err)
			plan, err := work.Conclude(nil)
			require.NoError(t, err)
			require.Equal(t, c.verdict, plan.Verdict, plan)
			require.ElementsMatch(t, c.restarts, plan.Restarts)
			if c.verdict == outcome.InPlace {
				require.Equal(t, c.to, work.Container(c.container).To)
			}
		})
	}
}
