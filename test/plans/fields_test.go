package plans

import (
	"encoding/json"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podupdate/podupdate/test/internal/cluster"
)

// A schema is a type in the server's OpenAPI document.
type schema struct {
	Ref        string `json:"$ref"`
	AllOf      []schema
	Items      *schema
	Properties map[string]schema
}

// everyField returns JSON that has each field of s, at any depth. Plain values are null.
func (s schema) everyField(named map[string]schema) json.RawMessage {
	switch {
	case s.Ref != "":
		return named[path.Base(s.Ref)].everyField(named)
	case len(s.AllOf) > 0:
		return s.AllOf[0].everyField(named)
	case s.Items != nil:
		return json.RawMessage("[" + string(s.Items.everyField(named)) + "]")
	case s.Properties == nil:
		return json.RawMessage("null")
	}
	fields := map[string]json.RawMessage{}
	for name, field := range s.Properties {
		if name != "sizeLimit" && name != "divisor" { // A quantity cannot be null.
			fields[name] = field.everyField(named)
		}
	}
	data, _ := json.Marshal(fields)
	return data
}

func TestThePlanToolKnowsEveryFieldOfARealServersStatefulSet(t *testing.T) {
	c := cluster.Connect(t)
	data, err := c.Clientset.RESTClient().Get().AbsPath("/openapi/v3/apis/apps/v1").DoRaw(cluster.Context(t))
	require.NoError(t, err)
	var document struct {
		Components struct{ Schemas map[string]schema }
	}
	require.NoError(t, json.Unmarshal(data, &document))
	named := document.Components.Schemas
	spec := string(named["io.k8s.api.apps.v1.StatefulSetSpec"].everyField(named))
	require.Contains(t, spec, `"terminationMessagePath"`)

	// The one misspelt field shows that the whole file was read.
	set := `{"kind":"StatefulSet","spec":{"replica":1,` + spec[1:] + `}`
	_, _, stderr := buildTool(t).plan(t, c.Minor, set, set)
	require.Contains(t, stderr, "spec.replica is misspelt")
	require.NotContains(t, strings.ReplaceAll(stderr, "spec.replica is misspelt", ""), "misspelt")
}
