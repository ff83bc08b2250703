package inplace

import "github.com/podupdate/podupdate/internal/target"

// A Source is what a container reads when it starts, and by which route.
type Source string

const (
	// SourceEnvFromMetadata is an env var that reads a label or an annotation.
	SourceEnvFromMetadata Source = "EnvFromMetadata"
	// SourceEnvFromResources is an env var that reads a request or a limit.
	SourceEnvFromResources Source = "EnvFromResources"
	// SourceSubPathMount is a file of the downward API that is mounted by subPath.
	SourceSubPathMount Source = "SubPathMount"
)

// A ContainerKind tells a pod's three kinds of container apart.
type ContainerKind string

const (
	// KindRegular is a container of spec.containers.
	KindRegular ContainerKind = "Regular"
	// KindSidecar is an init container with the restart policy Always.
	KindSidecar ContainerKind = "Sidecar"
	// KindInit is an init container that runs once.
	KindInit ContainerKind = "Init"
)

// A StaleEnvRule makes an exception to [TargetOptions.StaleEnv], as for an agent that restarts only
// some containers, or only for some values. If the values that change for one container come under
// several rules, Recreate wins over Restart, and that over Agent.
type StaleEnvRule struct {
	// Source says which values the rule is for. Empty means any.
	Source Source
	// Kind says which containers the rule is for. Empty means any.
	Kind ContainerKind
	// Then takes the place of [TargetOptions.StaleEnv] for those. It must be set.
	Then StaleEnv
}

func internalRules(rules []StaleEnvRule) (converted []target.StaleEnvRule) {
	for _, r := range rules {
		converted = append(converted, target.StaleEnvRule{Source: target.Source(r.Source), Kind: target.ContainerKind(r.Kind), Then: target.StaleEnv(r.Then)})
	}
	return converted
}
