package inplace

import (
	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/target"
)

// A Source is what a container reads when it starts, and by which route.
type Source = api.Source

const (
	// SourceEnvFromMetadata is an env var that reads a label or an annotation.
	SourceEnvFromMetadata Source = target.EnvFromMetadata
	// SourceEnvFromResources is an env var that reads a request or a limit.
	SourceEnvFromResources Source = target.EnvFromResources
	// SourceSubPathMount is a file of the downward API that is mounted by subPath.
	SourceSubPathMount Source = target.SubPathMount
)

// A ContainerKind tells a pod's three kinds of container apart.
type ContainerKind = api.ContainerKind

const (
	// KindRegular is a container of spec.containers.
	KindRegular ContainerKind = target.RegularContainer
	// KindSidecar is an init container with the restart policy Always.
	KindSidecar ContainerKind = target.SidecarContainer
	// KindInit is an init container that runs once.
	KindInit ContainerKind = target.InitContainer
)

// A StaleEnvRule makes an exception to the StaleEnv of [TargetOptions].
type StaleEnvRule = api.StaleEnvRule
