package podadapter_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podupdate/podupdate/podadapter"
	"github.com/podupdate/podupdate/podadapter/internal/podserver"
)

type kind struct{ replaced, missing, noResize, refused bool }

func kindOf(err error) kind {
	return kind{podadapter.IsPodReplaced(err), podadapter.IsPodMissing(err), podadapter.IsResizeUnsupported(err), podadapter.IsRefused(err)}
}

func TestEachAnswerMatchesOnlyItsOwnHelper(t *testing.T) {
	for _, tc := range []struct {
		name            string
		code            int
		reason, details string
		want            kind
	}{
		{"another UID", 422, "Invalid", `{"kind":"Pod","name":"web","causes":[{"field":"spec"},{"field":"metadata.uid"}]}`, kind{replaced: true}},
		{"immutable field", 422, "Invalid", `{"kind":"Pod","name":"web","causes":[{"field":"spec"}]}`, kind{refused: true}},
		{"bad owner UID", 422, "Invalid", `{"kind":"Pod","name":"web","causes":[{"field":"metadata.ownerReferences.uid"}]}`, kind{refused: true}},
		{"invalid with no details", 422, "Invalid", `null`, kind{refused: true}},
		{"no such pod", 404, "NotFound", `{"kind":"pods","name":"web"}`, kind{missing: true}},
		{"no such pod in a cache", 404, "NotFound", `{"kind":"Pod","name":"web"}`, kind{missing: true}},
		{"no such endpoint", 404, "NotFound", `{}`, kind{noResize: true}},
		{"no such other object", 404, "NotFound", `{"kind":"nodes","name":"web"}`, kind{}},
		{"no such pod metrics", 404, "NotFound", `{"group":"metrics.k8s.io","kind":"pods","name":"web"}`, kind{}},
		{"conflict", 409, "Conflict", `{"kind":"pods","name":"web"}`, kind{}},
		{"forbidden", 403, "Forbidden", `{"kind":"pods","name":"web"}`, kind{}},
		{"server error", 500, "InternalError", `{}`, kind{}},
		{"a proxy's 404 page", 404, "", "", kind{}},
		{"a proxy's 422 page", 422, "", "", kind{}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			body := "<html>no</html>"
			if tc.reason != "" {
				body = fmt.Sprintf(`{"apiVersion":"v1","kind":"Status","status":"Failure","code":%d,"reason":%q,"details":%s}`, tc.code, tc.reason, tc.details)
			}
			eachAdapter(t, tc.code, body, func(t *testing.T, _ *podserver.Server, pods podadapter.AdapterWithPatch) {
				got, err := pods.PatchPodResource(context.Background(), podWithLabel("old"), emptyPatch())
				require.Error(t, err)
				assert.Nil(t, got)
				assert.Equal(t, tc.want, kindOf(err))
				assert.Equal(t, tc.want, kindOf(fmt.Errorf("wrapped: %w", err)))
			})
		})
	}
}

func TestOnlyTheSentinelMatchesAmongOtherErrors(t *testing.T) {
	assert.Equal(t, kind{}, kindOf(nil))
	assert.Equal(t, kind{}, kindOf(errors.New(`pods "web" not found`)))
	assert.Equal(t, kind{replaced: true}, kindOf(fmt.Errorf("pod web: %w", podadapter.ErrPodReplaced)))
}
