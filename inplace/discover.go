package inplace

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
)

// Discover asks a server for its version and whether it has pods/resize. For a server that emulates
// an earlier release, the version is that release. No cache serves its two requests.
func Discover(ctx context.Context, server discovery.DiscoveryInterface) (Cluster, error) {
	client := restClientOf(server)
	if client == nil {
		return Cluster{}, errors.New("the discovery client is nil or has no REST client; in a test, use ClusterOf or package fake")
	}
	cluster := Cluster{Resize: ResizeNone}
	reply, err := getJSON[serverVersion](ctx, client, "/version")
	if err == nil {
		cluster.Version, err = reply.inForce()
	}
	if err != nil {
		return Cluster{}, fmt.Errorf("reading the server's version: %w", err)
	}
	core, err := getJSON[metav1.APIResourceList](ctx, client, "/api/v1")
	if err != nil {
		return Cluster{}, fmt.Errorf("discovering pods/resize: %w", err)
	}
	if slices.ContainsFunc(core.APIResources, func(r metav1.APIResource) bool { return r.Name == "pods/resize" }) {
		cluster.Resize = ResizeSubresource
	}
	return cluster, nil
}

// serverVersion is the reply to /version. The oldest supported Go type for it lacks the emulation.
type serverVersion struct {
	GitVersion     string `json:"gitVersion"`
	EmulationMajor string `json:"emulationMajor"`
	EmulationMinor string `json:"emulationMinor"`
}

// inForce returns the release whose feature gates and APIs the server has.
func (s serverVersion) inForce() (*version.Version, error) {
	binary, err := version.ParseGeneric(s.GitVersion)
	if err != nil || s.EmulationMajor == "" || s.EmulationMinor == "" {
		return binary, err
	}
	emulated, err := version.ParseGeneric(s.EmulationMajor + "." + s.EmulationMinor)
	if err == nil && emulated.Major() == binary.Major() && emulated.Minor() == binary.Minor() {
		return binary, nil
	}
	return emulated, err
}

// restClientOf returns nil for client-go's fakes, whose REST client is nil in one way or the other.
func restClientOf(server discovery.DiscoveryInterface) rest.Interface {
	if server == nil {
		return nil
	}
	client := server.RESTClient()
	if concrete, ok := client.(*rest.RESTClient); ok && concrete == nil {
		return nil
	}
	return client
}

func getJSON[T serverVersion | metav1.APIResourceList](ctx context.Context, client rest.Interface, path string) (reply T, err error) {
	data, err := client.Get().AbsPath(path).SetHeader("Accept", "application/json").DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(data, &reply)
	}
	return reply, err
}
