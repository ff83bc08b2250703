package target

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestQuickChangesAreThoseOfTheStamps(t *testing.T) {
	const a, b = `{"name":"a","image":"a:1","env":[{"name":"X","value":"1"}],"ports":[{"containerPort":80}]}`, `{"name":"b","image":"b:1","args":["x"]}`
	var targets []*Target
	specs := []string{
		`"containers":[` + a + `,` + b + `]`,
		`"containers":[` + b + `,` + a + `]`,
		`"containers":[` + a + `]`,
		`"containers":[` + a + `],"initContainers":[` + b + `]`,
		`"containers":[{"name":"a","image":"a:2","env":[{"name":"X","value":"2"}],"ports":[{"containerPort":80,"protocol":"TCP"}]},` + b + `]`,
		`"containers":[{"name":"a","image":"a:1","resources":{"limits":{"cpu":"1","example.test/gpu":"1"}}}]`,
		`"containers":[` + a + `],"dnsPolicy":"ClusterFirst","volumes":[{"name":"v"},{"name":"w"}]`,
		`"containers":[` + a + `],"dnsPolicy":"Default","volumes":[{"name":"w"},{"name":"v","emptyDir":{}}]`,
		`"containers":[` + a + `],"serviceAccount":"db"`,
		`"containers":[` + a + `],"serviceAccount":"db","serviceAccountName":"db"`,
		`"containers":[` + a + `],"serviceAccount":"db","serviceAccountName":"web"`,
	}
	for _, spec := range specs {
		target, err := FromJSON([]byte(`{"spec":{`+spec+`}}`), Options{})
		require.NoError(t, err)
		targets = append(targets, target)
	}
	for i, from := range targets {
		for j, to := range targets {
			quick, known := to.QuickChanges(from)
			require.True(t, known)
			stamp, err := from.Stamp()
			require.NoError(t, err)
			want, err := to.ImmutableChanges(stamp.Fingerprint, &corev1.Pod{})
			require.NoError(t, err)
			require.ElementsMatch(t, want, quick, "%s\n%s", specs[i], specs[j])
		}
	}
}
