package target

import (
	"fmt"
	"slices"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/podview"
)

// What a container reads when it starts, and by which route.
const (
	EnvFromMetadata  api.Source = "EnvFromMetadata"
	EnvFromResources api.Source = "EnvFromResources"
	SubPathMount     api.Source = "SubPathMount"
)

// A pod's three kinds of container.
const (
	RegularContainer api.ContainerKind = "Regular"
	SidecarContainer api.ContainerKind = "Sidecar"
	InitContainer    api.ContainerKind = "Init"
)

func validateRule(r api.StaleEnvRule) error {
	switch {
	case !slices.Contains([]api.Source{"", EnvFromMetadata, EnvFromResources, SubPathMount}, r.Source):
		return fmt.Errorf("source %q is none of EnvFromMetadata, EnvFromResources and SubPathMount", r.Source)
	case !slices.Contains([]api.ContainerKind{"", RegularContainer, SidecarContainer, InitContainer}, r.Kind):
		return fmt.Errorf("kind %q is none of Regular, Sidecar and Init", r.Kind)
	}
	return validateChoice(r.Then)
}

func validateChoice(s api.StaleEnv) error {
	if !slices.Contains([]api.StaleEnv{StaleEnvRecreate, StaleEnvRestart, StaleEnvAgent, StaleEnvIgnore}, s) {
		return fmt.Errorf("StaleEnv %q is none of Recreate, Restart, Agent and Ignore", s)
	}
	return nil
}

func (o *Options) validateStaleEnv() error {
	for i, rule := range o.StaleEnvRules {
		if err := validateRule(rule); err != nil {
			return fmt.Errorf("StaleEnvRules[%d]: %w", i, err)
		}
	}
	return validateChoice(o.StaleEnv)
}

// StaleEnvFor returns the choice for what c reads from source.
func (o *Options) StaleEnvFor(c podview.Container, source api.Source) api.StaleEnv {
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
