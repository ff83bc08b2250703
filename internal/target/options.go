package target

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/record"
)

// The defaults that other packages need too.
const (
	DefaultGate           corev1.PodConditionType = "InPlaceUpdateReady"
	DefaultDeadline                               = 10 * time.Minute
	DefaultResizeDeadline                         = 5 * time.Minute
	DefaultSettlePeriod                           = 5 * time.Second
)

// absentGate is the gate of a target that does not drain. No pod is given it.
const absentGate corev1.PodConditionType = record.Prefix + "absent"

// The policies.
const (
	InPlaceIfPossible api.Policy = "InPlaceIfPossible"
	InPlaceOnly       api.Policy = "InPlaceOnly"
	AlwaysRecreate    api.Policy = "AlwaysRecreate"
)

// The choices for a container that would keep an env var's old value.
const (
	StaleEnvRecreate api.StaleEnv = "Recreate"
	StaleEnvRestart  api.StaleEnv = "Restart"
	StaleEnvAgent    api.StaleEnv = "Agent"
	StaleEnvIgnore   api.StaleEnv = "Ignore"
)

// Options gives a caller's options the methods that the engine needs.
type Options api.TargetOptions

// completed returns a validated copy, with defaults, that shares nothing with the caller.
func (o Options) completed() (Options, error) {
	o.Policy = cmp.Or(o.Policy, InPlaceIfPossible)
	o.StaleEnv = cmp.Or(o.StaleEnv, StaleEnvRecreate)
	o.StaleEnvRules = slices.Clone(o.StaleEnvRules)
	if o.Gate = cmp.Or(o.Gate, DefaultGate); o.NoDrain {
		o.Gate = absentGate
	}
	o.Deadline = cmp.Or(o.Deadline, DefaultDeadline)
	o.ResizeDeadline = cmp.Or(o.ResizeDeadline, DefaultResizeDeadline)
	o.SettlePeriod = cmp.Or(o.SettlePeriod, DefaultSettlePeriod)
	o.Keys.Live, o.Keys.Restart, o.Keys.Recreate = slices.Clone(o.Keys.Live), slices.Clone(o.Keys.Restart), slices.Clone(o.Keys.Recreate)
	o.Restart.Containers = slices.Clone(o.Restart.Containers)
	o.Pauses, o.PauseDeadline = slices.Clone(o.Pauses), cmp.Or(o.PauseDeadline, DefaultDeadline)
	o.Labels, o.Priorities = maps.Clone(o.Labels), maps.Clone(o.Priorities)

	switch {
	case !slices.Contains([]api.Policy{InPlaceIfPossible, InPlaceOnly, AlwaysRecreate}, o.Policy):
		return o, fmt.Errorf("policy %q is none of InPlaceIfPossible, InPlaceOnly and AlwaysRecreate", o.Policy)
	case min(o.GracePeriod, o.Deadline, o.ResizeDeadline, o.SettlePeriod, o.PauseDeadline) < 0:
		return o, errors.New("a period or deadline is negative")
	case (o.Restart.ID == "") != (len(o.Restart.Containers) == 0):
		return o, errors.New("a restart needs both an ID and containers")
	case o.Owner != "" && (len(o.Owner) > 54 || len(validation.IsDNS1123Label(o.Owner)) > 0):
		return o, fmt.Errorf("owner %q is not a DNS label of at most 54 bytes", o.Owner)
	}
	for key := range o.Labels {
		if strings.HasPrefix(key, record.Prefix) {
			return o, fmt.Errorf("label %s has the reserved prefix %s", key, record.Prefix)
		}
	}
	for _, point := range o.Pauses {
		if err := record.ValidatePoint(point); err != nil {
			return o, err
		}
	}
	if err := cmp.Or(o.validateStaleEnv(), validateRemedies(o.StuckResize), validateKeys(o.Keys)); err != nil {
		return o, err
	}
	return o, validateGate(o.Gate)
}

func validateGate(gate corev1.PodConditionType) error {
	switch gate {
	case DefaultGate, absentGate:
		return nil
	case corev1.PodReady, corev1.ContainersReady, corev1.PodInitialized, corev1.PodScheduled,
		corev1.PodReadyToStartContainers, corev1.DisruptionTarget, podview.ResizePending, podview.ResizeInProgress:
		return fmt.Errorf("gate %q is a condition that Kubernetes owns", gate)
	}
	if problems := validation.IsQualifiedName(string(gate)); len(problems) > 0 {
		return fmt.Errorf("gate %q: %s", gate, problems[0])
	}
	return nil
}

// IsSameImage reports whether the image in a pod is the one in a template, as admission has left it.
func (o *Options) IsSameImage(pod, template string) bool {
	return pod == template || o.SameImage != nil && o.SameImage(pod, template)
}

// IgnoresResourcesOf reports whether c's CPU and memory are to stay as they are.
func (o *Options) IgnoresResourcesOf(c podview.Container) bool {
	return o.IgnoreResources || o.IgnoreInitResources && c.RunsOnce()
}
