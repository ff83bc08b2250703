package edits_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/podupdate/podupdate/test/internal/edits"
)

// run returns the edits of one seed that changed their spec.
func run(t *testing.T, seed uint64) []edits.Edit {
	t.Helper()
	templates, err := edits.Templates()
	require.NoError(t, err)
	generator := edits.New(seed)
	var made []edits.Edit
	for i := range 1000 {
		original := &templates[i%len(templates)].Spec
		spec := original.DeepCopy()
		if edit := generator.Apply(spec); !equality.Semantic.DeepEqual(spec, original) {
			made = append(made, edit)
		}
	}
	return made
}

func TestAThousandEditsChangeEveryField(t *testing.T) {
	changed := sets.New[string]()
	for _, edit := range run(t, 1) {
		changed.Insert(edit.Field)
	}
	assert.ElementsMatch(t, edits.Fields(), sets.List(changed))
}

func TestTheSeedDecidesTheEdits(t *testing.T) {
	first := run(t, 1)
	assert.Equal(t, first, run(t, 1))
	assert.NotEqual(t, first, run(t, 2))
}
