//go:build linux

package cgroups

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/rig"
)

// A pod has one container, app, which sees the node's cgroups under /host.
type pod struct {
	*rig.Rig
	t    *testing.T
	live *corev1.Pod
}

// template takes further fields of the pod and of its container, in YAML.
func (p *pod) template(podFields, appFields string) *corev1.PodTemplateSpec {
	template := &corev1.PodTemplateSpec{}
	require.NoError(p.t, yaml.UnmarshalStrict(fmt.Appendf(nil, `spec: {%s automountServiceAccountToken: false,
  volumes: [{name: cgroups, hostPath: {path: /sys/fs/cgroup}}],
  containers: [{name: app, image: %q, volumeMounts: [{name: cgroups, mountPath: /host, readOnly: true}], %s}]}`,
		podFields, cluster.Image("v1"), appFields), template))
	return template
}

func (p *pod) start(podFields, appFields string) {
	p.live = p.Start("pod", p.template(podFields, appFields), true)
}

func (p *pod) update(podFields, appFields string) inplace.Result {
	result := p.Update(p.live, p.Target(p.template(podFields, appFields), inplace.TargetOptions{}))
	p.live = result.Pod
	return result
}

// finish updates the pod, and checks how often its container has restarted by then.
func (p *pod) finish(podFields, appFields string, restarts int32) {
	p.t.Helper()
	result := p.update(podFields, appFields)
	status, _ := json.Marshal(p.live.Status)
	require.Equal(p.t, inplace.Done, result.Phase, "%s\n%s", result.Status, status)
	require.Equal(p.t, restarts, p.live.Status.ContainerStatuses[0].RestartCount)
}

// limits are in millicores and KiB. Zero is none.
type limits struct{ cpu, memory int64 }

// readLimits prints the CPU quota, its period and the memory limit of the container, and then of the pod.
const readLimits = `
v2() { cat $1/cpu.max $1/memory.max; }
v1() { cat $1/cpu/$2/cpu.cfs_quota_us $1/cpu/$2/cpu.cfs_period_us $1/memory/$2/memory.limit_in_bytes; }
if test -e /host/cgroup.controllers; then v2 /sys/fs/cgroup; v2 /host/kubepods.slice/*/*pod$1.slice
else v1 /sys/fs/cgroup .; cd /host/memory; v1 /host */kubepods/*/pod$1; fi`

// inForce returns the limits of the container's cgroup, and those of the pod's around it.
func (p *pod) inForce() (container, whole limits) {
	// systemd spells the pod's UID with underscores.
	words := strings.Fields(p.Exec(p.t, p.live, "app", "sh", "-c", readLimits, "sh", strings.ReplaceAll(string(p.live.UID), "-", "?")))
	require.Len(p.t, words, 6)
	var n [6]int64
	for i, word := range words {
		// No limit is "max", -1 or a huge number.
		if _, err := fmt.Sscan(word, &n[i]); err != nil || n[i] < 0 || n[i] > 1<<60 {
			n[i] = 0
		}
	}
	return limits{n[0] * 1000 / n[1], n[2] >> 10}, limits{n[3] * 1000 / n[4], n[5] >> 10}
}

// assertLimits allows for systemd, which rounds a CPU limit up to whole hundredths of a core.
func (p *pod) assertLimits(container, whole limits) {
	p.t.Helper()
	round := func(l limits) limits { return limits{(l.cpu + 9) / 10 * 10, l.memory} }
	gotContainer, gotWhole := p.inForce()
	p.t.Logf("in force: %+v within %+v", gotContainer, gotWhole)
	require.Equal(p.t, []limits{round(container), round(whole)}, []limits{round(gotContainer), round(gotWhole)})
}
