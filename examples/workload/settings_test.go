package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/workload"
)

func TestEachSettingReachesItsOption(t *testing.T) {
	annotations := map[string]string{"example.com/other": "x"}
	for name, value := range map[string]string{
		"in-place": "TRUE\n", "max-unavailable": "25%", "partition": " 2", "last": "role in (primary)", "evict": "False", "ignore-disruption-budgets": "true",
		"deadline": "1m", "grace-period": "0s", "pre-pull": "True", "live-keys": "a/*, b\nc,", "restart-keys": "d", "recreate-keys": "e",
		"accept-init-not-run": "true", "accept-volume-size": "true",
	} {
		annotations[prefix+name] = value
	}
	options, served, err := optionsOf(annotations)
	require.NoError(t, err)
	assert.True(t, served)
	assert.Greater(t, options.Rank(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"role": "primary"}}}), options.Rank(&corev1.Pod{}))
	options.Rank = nil
	assert.Equal(t, workload.Options{
		MaxUnavailable: ptr.To(intstr.FromString("25%")), Partition: 2, IgnoreDisruptionBudgets: true,
		Target: inplace.TargetOptions{
			Deadline: time.Minute, GracePeriod: time.Nanosecond, PrePull: true, Accept: inplace.Accept{InitNotRun: true, VolumeSize: true},
			Keys: inplace.Keys{Live: []string{"a/*", "b", "c"}, Restart: []string{"d"}, Recreate: []string{"e"}},
		},
	}, options)
}

func TestAWrongAnnotationIsNamedAndItsSetStillLookedAfter(t *testing.T) {
	for want, annotations := range map[string]map[string]string{
		`in-place is "yes"`:                     {"podupdate.io/in-place": "yes"},
		"podupdate.io/inplace is no setting":    {"podupdate.io/inplace": "true"},
		"podupdate.com/in-place is no setting":  {"podupdate.com/in-place": "true"},
		"podupdate.io/grace is no setting":      {"podupdate.io/in-place": "true", "podupdate.io/grace": "5s"},
		`grace-period is "5": time: missing un`: {"podupdate.io/in-place": "true", "podupdate.io/grace-period": "5"},
		`last is "a=b=c"`:                       {"podupdate.io/in-place": "true", "podupdate.io/last": "a=b=c"},
	} {
		_, served, err := optionsOf(annotations)
		require.ErrorIs(t, err, workload.ErrInvalid)
		assert.ErrorContains(t, err, want)
		assert.True(t, served)
	}
	for _, annotations := range []map[string]string{nil, {"podupdate.io/in-place": "operator"}, {"podupdate.io/in-place": "False"}, {"podupdate.io/deadline": "left over"}} {
		_, served, err := optionsOf(annotations)
		assert.NoError(t, err)
		assert.False(t, served)
	}
}
