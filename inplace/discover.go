package inplace

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/podupdate/podupdate/internal/kuberules"
)

// Discovery is the part of client-go's discovery client that [Discover] needs.
type Discovery interface {
	ServerVersion() (*apiversion.Info, error)
	ServerResourcesForGroupVersion(groupVersion string) (*metav1.APIResourceList, error)
}

// Discover asks a server for its version and whether it has pods/resize. For a server that emulates
// an earlier release, the version is that release.
func Discover(server Discovery) (Cluster, error) {
	if server == nil {
		return Cluster{}, errors.New("the discovery client is nil")
	}
	return discover(func() (serverVersion, error) { return typedVersion(server) },
		func() (*metav1.APIResourceList, error) { return server.ServerResourcesForGroupVersion("v1") })
}

// DiscoverContext is [Discover] with requests that end when ctx does. No cache serves them.
func DiscoverContext(ctx context.Context, server discovery.DiscoveryInterface) (Cluster, error) {
	client := restClientOf(server)
	if client == nil {
		return Cluster{}, errors.New("the discovery client is nil or has no REST client")
	}
	return discover(func() (serverVersion, error) { return getJSON[serverVersion](ctx, client, "/version") },
		func() (*metav1.APIResourceList, error) {
			core, err := getJSON[metav1.APIResourceList](ctx, client, "/api/v1")
			return &core, err
		})
}

func discover(readVersion func() (serverVersion, error), readCore func() (*metav1.APIResourceList, error)) (Cluster, error) {
	cluster := Cluster{Resize: ResizeNone}
	reply, err := readVersion()
	if err == nil {
		cluster.Version, err = reply.inForce()
	}
	if err != nil {
		return Cluster{}, fmt.Errorf("reading the server's version: %w", err)
	}
	core, err := readCore()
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

// typedVersion asks a second time, for the raw reply, where the Go type may have dropped the
// emulated version.
func typedVersion(server Discovery) (reply serverVersion, err error) {
	info, err := server.ServerVersion()
	if err != nil {
		return reply, err
	}
	// A struct of strings cannot fail to encode, nor its JSON to decode.
	data, _ := json.Marshal(info)
	_ = json.Unmarshal(data, &reply)
	binary, err := version.ParseGeneric(reply.GitVersion)
	withREST, _ := server.(restDiscovery)
	if err != nil || reply.EmulationMinor != "" || !kuberules.ReportsEmulation.In(binary) || restClientOf(withREST) == nil {
		return reply, err
	}
	raw, err := getJSON[serverVersion](context.Background(), withREST.RESTClient(), "/version")
	if err == nil && raw.GitVersion != reply.GitVersion {
		// Another server has answered, or the caller's client overrides the version.
		return reply, nil
	}
	return raw, err
}

type restDiscovery interface{ RESTClient() rest.Interface }

// restClientOf returns nil for client-go's fakes, whose REST client is nil in one way or the other.
func restClientOf(server restDiscovery) rest.Interface {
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
