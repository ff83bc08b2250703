package kubelet

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/fake/internal/kube"
)

const nodeAddress = "192.0.2.1"

func (k *Kubelet) findRelease(ctx context.Context) (kube.Release, error) {
	if k.opts.Version != "" {
		return kube.ParseRelease(k.opts.Version, k.opts.ResizeGate)
	}
	var info kube.VersionInfo
	var core metav1.APIResourceList
	if err := k.getJSON(ctx, "/version", &info); err != nil {
		return kube.Release{}, err
	}
	if err := k.getJSON(ctx, "/api/v1", &core); err != nil {
		return kube.Release{}, err
	}
	gate := k.opts.ResizeGate
	if gate == nil {
		gate = ptr.To(slices.ContainsFunc(core.APIResources, func(r metav1.APIResource) bool { return r.Name == "pods/resize" }))
	}
	if info.EmulationMinor != "" && info.EmulationMinor != strings.TrimSuffix(info.Minor, "+") {
		return kube.ParseRelease(info.EmulationMajor+"."+info.EmulationMinor, gate)
	}
	return kube.ParseRelease(info.GitVersion, gate)
}

func (k *Kubelet) declares(feature string) bool {
	return slices.Contains(k.opts.DeclaredFeatures, feature)
}

// declare patches the node, because the oldest Go types lack the field.
func (k *Kubelet) declare(ctx context.Context) error {
	if len(k.opts.DeclaredFeatures) == 0 {
		return nil
	}
	body, err := json.Marshal(map[string]map[string][]string{"status": {"declaredFeatures": slices.Sorted(slices.Values(k.opts.DeclaredFeatures))}})
	if err == nil {
		_, err = k.api.Nodes().Patch(ctx, k.opts.NodeName, types.MergePatchType, body, metav1.PatchOptions{}, "status")
	}
	return err
}

func (k *Kubelet) getJSON(ctx context.Context, path string, into any) error {
	body, err := k.api.RESTClient().Get().AbsPath(path).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, into)
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", path, err)
	}
	return nil
}

// register takes over a node that exists only if a kubelet of this package made it.
func (k *Kubelet) register(ctx context.Context) error {
	const runtimeVersion = "podupdate-fake"
	now := kube.APITime(k.now())
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: k.opts.NodeName, Labels: map[string]string{corev1.LabelHostname: k.opts.NodeName, corev1.LabelOSStable: "linux"}},
		Status: corev1.NodeStatus{
			Capacity: k.opts.Capacity, Allocatable: k.opts.Capacity,
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: nodeAddress}},
			NodeInfo:   corev1.NodeSystemInfo{KubeletVersion: k.release.String(), OperatingSystem: "linux", ContainerRuntimeVersion: k.scheme() + runtimeVersion},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", LastHeartbeatTime: now, LastTransitionTime: now}},
		},
	}
	_, err := k.api.Nodes().Create(ctx, node, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	existing, getErr := k.api.Nodes().Get(ctx, node.Name, metav1.GetOptions{})
	if getErr != nil {
		return getErr
	}
	if !strings.HasSuffix(existing.Status.NodeInfo.ContainerRuntimeVersion, "://"+runtimeVersion) {
		return fmt.Errorf("it belongs to another kubelet: %w", err)
	}
	existing.Status = node.Status
	_, err = k.api.Nodes().UpdateStatus(ctx, existing, metav1.UpdateOptions{})
	return err
}

// usage is an amount of the node: pods, millicores and bytes, in the order in which they are checked.
type usage [3]int64

func usageNames() [3]corev1.ResourceName {
	return [3]corev1.ResourceName{corev1.ResourcePods, corev1.ResourceCPU, corev1.ResourceMemory}
}

func usageOf(list corev1.ResourceList) usage {
	// The cap is beyond any node, and keeps sums of absurd requests from overflowing.
	const limit = 1 << 52
	capped := func(q *resource.Quantity, scale resource.Scale) int64 {
		if q.Cmp(*resource.NewScaledQuantity(limit, scale)) > 0 {
			return limit
		}
		return q.ScaledValue(scale)
	}
	return usage{capped(list.Pods(), 0), capped(list.Cpu(), resource.Milli), capped(list.Memory(), 0)}
}

func (u usage) plus(other usage) usage {
	return usage{u[0] + other[0], u[1] + other[1], u[2] + other[2]}
}

func (pod *livePod) requests() corev1.ResourceList {
	return kube.TotalRequests(&pod.Spec, pod.newer.Resources.Requests)
}

func (pod *livePod) usage() usage { return usageOf(pod.requests()).plus(usage{1, 0, 0}) }

// shortage names the first resource of which the node has too little.
type shortage struct {
	resource                  corev1.ResourceName
	requested, used, capacity int64
}

func (s *shortage) String() string {
	return fmt.Sprintf("Node didn't have enough resource: %s, requested: %d, used: %d, capacity: %d", s.resource, s.requested, s.used, s.capacity)
}

func (k *Kubelet) shortageOf(want, used usage) *shortage {
	for i, name := range usageNames() {
		if want[i] > 0 && want[i]+used[i] > k.room[i] {
			return &shortage{name, want[i], used[i], k.room[i]}
		}
	}
	return nil
}

func (k *Kubelet) usedByOthers(p *podState) usage {
	var used usage
	for _, other := range k.pods {
		if other != p {
			used = used.plus(other.reserved)
		}
	}
	return used
}
