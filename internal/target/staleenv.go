package target

import (
	"fmt"
	"slices"

	"github.com/podupdate/podupdate/internal/podview"
)

// A Source is what a container reads when it starts, and by which route.
type Source string

// The sources.
const (
	EnvFromMetadata  Source = "EnvFromMetadata"
	EnvFromResources Source = "EnvFromResources"
	SubPathMount     Source = "SubPathMount"
)

// A ContainerKind tells a pod's three kinds of container apart.
type ContainerKind string

// The kinds.
const (
	RegularContainer ContainerKind = "Regular"
	SidecarContainer ContainerKind = "Sidecar"
	InitContainer    ContainerKind = "Init"
)

// A StaleEnvRule makes an exception to [Options.StaleEnv]. An empty Source or Kind matches any.
type StaleEnvRule struct {
	Source Source
	Kind   ContainerKind
	Then   StaleEnv
}

func (r StaleEnvRule) validate() error {
	switch {
	case !slices.Contains([]Source{"", EnvFromMetadata, EnvFromResources, SubPathMount}, r.Source):
		return fmt.Errorf("source %q is none of EnvFromMetadata, EnvFromResources and SubPathMount", r.Source)
	case !slices.Contains([]ContainerKind{"", RegularContainer, SidecarContainer, InitContainer}, r.Kind):
		return fmt.Errorf("kind %q is none of Regular, Sidecar and Init", r.Kind)
	}
	return r.Then.validate()
}

func (s StaleEnv) validate() error {
	if !slices.Contains([]StaleEnv{StaleEnvRecreate, StaleEnvRestart, StaleEnvAgent, StaleEnvIgnore}, s) {
		return fmt.Errorf("StaleEnv %q is none of Recreate, Restart, Agent and Ignore", s)
	}
	return nil
}

func (o *Options) validateStaleEnv() error {
	for i, rule := range o.StaleEnvRules {
		if err := rule.validate(); err != nil {
			return fmt.Errorf("StaleEnvRules[%d]: %w", i, err)
		}
	}
	return o.StaleEnv.validate()
}

// StaleEnvFor returns the choice for what c reads from source.
func (o *Options) StaleEnvFor(c podview.Container, source Source) StaleEnv {
	kind := RegularContainer
	if c.IsSidecar() {
		kind = SidecarContainer
	} else if c.Init {
		kind = InitContainer
	}
	for _, rule := range o.StaleEnvRules {
		if (rule.Source == "" || rule.Source == source) && (rule.Kind == "" || rule.Kind == kind) {
			return rule.Then
		}
	}
	return o.StaleEnv
}
