package podupdate_test

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/podupdate/podupdate/"

// goList returns a line of words for each package.
func goList(t *testing.T, args ...string) (lines [][]string) {
	t.Helper()
	out, err := exec.Command("go", append([]string{"list"}, args...)...).Output()
	require.NoError(t, err)
	for _, line := range strings.Split(strings.TrimSpace(string(out)), "\n") {
		lines = append(lines, strings.Fields(line))
	}
	return lines
}

// mayImport has, for each package of the library, the packages of this module that it may import.
// A name that ends in a slash stands for all that are under it.
func mayImport() map[string]string {
	const (
		leaves = "inplace/api internal/canon internal/digest internal/imageref internal/newer internal/quantity internal/reason internal/outcome internal/kuberules "
		view   = leaves + "condition internal/podview internal/ack "
	)
	return map[string]string{
		"podadapter":         "podadapter/internal/patcher",
		"podadapter/compat":  "podadapter podadapter/internal/patcher",
		"condition":          "podadapter",
		"hashing":            leaves,
		"storage":            "inplace/api internal/kuberules internal/quantity",
		"inplace":            "podadapter condition inplace/api internal/",
		"inplace/kruise":     view + "inplace podadapter hashing internal/record internal/target internal/patch",
		"inplace/resize":     "inplace inplace/api podadapter internal/",
		"inplace/kubeblocks": view + "inplace podadapter internal/record internal/target",
		"inplace/prepull":    view + "inplace podadapter internal/record",

		// The engine, in the order of its flow. No stage imports a later one, and observing does not
		// know the target.
		"internal/digest": "", "internal/imageref": "", "internal/newer": "", "internal/quantity": "", "inplace/api": "",
		"internal/reason":    "inplace/api",
		"internal/outcome":   "inplace/api internal/reason",
		"internal/kuberules": "inplace/api internal/outcome",
		"internal/canon":     leaves,
		"internal/podview":   leaves + "condition",
		"internal/ack":       leaves + "condition internal/podview",
		"internal/podcgroup": view + "internal/record",
		"internal/record":    view,
		"internal/target":    view + "internal/record",
		"internal/observe":   view + "internal/record internal/podcgroup",
		"internal/plan":      view + "internal/record internal/target internal/observe",
		"internal/sequence":  view + "internal/record internal/target internal/observe internal/plan",
		"internal/patch":     view + "podadapter internal/target internal/plan internal/sequence",
		"internal/lookup":    "inplace/api internal/kuberules internal/plan",

		"inplace/workload":              view + "inplace podadapter storage internal/record internal/target",
		"inplace/workload/workloadtest": "fake",

		// The fake is the planner's independent check: a shared mistake would pass every test.
		"fake": "fake/internal/",
	}
}

func TestPackagesImportOnlyWhatTheLayoutAllows(t *testing.T) {
	support := regexp.MustCompile(`^(test|examples|podadapter/internal)/|^internal/testing/`)
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		name, sub := strings.CutPrefix(line[0], module)
		if strings.HasPrefix(name, "fake/") {
			name = "fake"
		}
		may, listed := mayImport()[name]
		assert.True(t, listed || support.MatchString(name) || !sub, "%s is not in the layout", name)
		for _, imported := range line[1:] {
			assert.NotRegexp(t, `^k8s\.io/kubernetes/|structured-merge-diff`, imported, name)
			ours, ok := strings.CutPrefix(imported, module)
			allowed := slices.ContainsFunc(strings.Fields(may), func(entry string) bool {
				return entry == ours || strings.HasSuffix(entry, "/") && strings.HasPrefix(ours, entry)
			})
			assert.True(t, !ok || !listed || allowed, "%s imports %s", line[0], imported)
			assert.False(t, ok && strings.HasPrefix(name, "examples/") && strings.HasPrefix(ours, "internal/"), "%s does not keep to the public API", name)
		}
	}
}

func TestTheEngineDoesNoIO(t *testing.T) {
	stages := []string{"./internal/ack", "./internal/podcgroup", "./internal/record", "./internal/target", "./internal/observe", "./internal/plan", "./internal/sequence", "./internal/patch"}
	for _, line := range goList(t, append([]string{"-f", `{{.ImportPath}} {{join .Imports " "}}`}, stages...)...) {
		for _, imported := range line[1:] {
			assert.NotRegexp(t, `^context$|client-go|controller-runtime|utils/clock`, imported, line[0])
		}
	}
}

func TestHashingAndStorageLinkNoClient(t *testing.T) {
	for _, line := range goList(t, "-deps", "./hashing", "./storage") {
		assert.NotRegexp(t, `client-go|controller-runtime`, line[0])
	}
}
