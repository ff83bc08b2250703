package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/inplace/workload"
)

const prefix = "podupdate.io/"

// settingsOf returns, by annotation less the prefix, a function that reads its value into o.
func settingsOf(o *workload.Options) map[string]func(string) error {
	return map[string]func(string) error{
		"in-place":                  func(string) error { return nil },
		"max-unavailable":           into(&o.MaxUnavailable, func(text string) (*intstr.IntOrString, error) { return ptr.To(intstr.Parse(text)), nil }),
		"partition":                 into(&o.Partition, strconv.Atoi),
		"last":                      into(&o.Rank, parseRank),
		"evict":                     into(&o.Evict, strconv.ParseBool),
		"ignore-disruption-budgets": into(&o.IgnoreDisruptionBudgets, strconv.ParseBool),
		"deadline":                  into(&o.Target.Deadline, time.ParseDuration),
		"grace-period":              into(&o.Target.GracePeriod, parseGracePeriod),
		"pre-pull":                  into(&o.Target.PrePull, strconv.ParseBool),
		"live-keys":                 into(&o.Target.Keys.Live, parseList),
		"restart-keys":              into(&o.Target.Keys.Restart, parseList),
		"recreate-keys":             into(&o.Target.Keys.Recreate, parseList),
		"accept-init-not-run":       into(&o.Target.Accept.InitNotRun, strconv.ParseBool),
		"accept-volume-size":        into(&o.Target.Accept.VolumeSize, strconv.ParseBool),
	}
}

// optionsOf reads a set's annotations. If one is wrong, the set counts as served, with options that the
// roller refuses: it then starts nothing, but opens the gates of new pods.
func optionsOf(annotations map[string]string) (options workload.Options, served bool, err error) {
	value, annotated := annotations[workload.InPlaceAnnotation]
	// The admission policies read it in the same way.
	switch strings.ToLower(strings.TrimSpace(value)) {
	case "false", "operator":
		return options, false, nil
	case "true":
		served = true
	default:
		if annotated {
			err = fmt.Errorf("%s is %q; it must be true, false or operator", workload.InPlaceAnnotation, value)
		}
	}
	options.Evict = true
	settings := settingsOf(&options)
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		name, ours := strings.CutPrefix(key, prefix)
		if read := settings[name]; ours && read != nil {
			if cause := read(strings.TrimSpace(annotations[key])); cause != nil && served {
				err = errors.Join(err, fmt.Errorf("%s is %q: %w", key, annotations[key], cause))
			}
		} else if strings.HasPrefix(strings.ToLower(key), "podupdate") {
			err = errors.Join(err, fmt.Errorf("%s is no setting; there are %s%v", key, prefix, slices.Sorted(maps.Keys(settings))))
		}
	}
	if err != nil {
		return workload.Options{Partition: -1}, true, fmt.Errorf("%w: %w", workload.ErrInvalid, err)
	}
	return options, served, nil
}

func into[T any](field *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*field, err = parse(text)
		return err
	}
}

// parseGracePeriod tells a zero from none, for which the roller has a default.
func parseGracePeriod(text string) (time.Duration, error) {
	period, err := time.ParseDuration(text)
	if period == 0 {
		period = time.Nanosecond
	}
	return period, err
}

func parseList(text string) ([]string, error) {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }), nil
}

func parseRank(text string) (func(*corev1.Pod) int, error) {
	last, err := labels.Parse(text)
	return func(pod *corev1.Pod) int {
		if last.Matches(labels.Set(pod.Labels)) {
			return 1
		}
		return 0
	}, err
}
