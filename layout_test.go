package podupdate_test

import (
	"os/exec"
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

func TestPackagesImportOnlyWhatTheLayoutAllows(t *testing.T) {
	allowed := map[string]string{
		"podadapter":        "",
		"podadapter/compat": "podadapter",
		"condition":         "podadapter",
		"hashing":           "internal",
		"storage":           "",
		"inplace":           "podadapter condition hashing internal",
		"inplace/kruise":    "inplace podadapter condition hashing internal",
		"inplace/prepull":   "inplace podadapter condition internal",
		// The fake is the planner's independent check: a shared mistake would pass every test.
		"fake": "fake/internal",
	}
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		name, sub := strings.CutPrefix(line[0], module)
		folder, _, _ := strings.Cut(name, "/")
		may, listed := allowed[name]
		support := folder == "test" || folder == "examples" || slices.Contains(strings.Split(name, "/"), "internal")
		assert.True(t, listed || support || !sub, "%s is not in the layout", name)
		for _, imported := range line[1:] {
			assert.NotRegexp(t, `^k8s\.io/kubernetes/|structured-merge-diff`, imported, name)
			ours, ok := strings.CutPrefix(imported, module)
			if strings.HasPrefix(ours, "internal/") {
				ours = "internal"
			}
			if strings.HasPrefix(ours, "fake/internal/") {
				ours = "fake/internal"
			}
			assert.False(t, ok && folder == "fake" && ours != "fake/internal", "%s imports %s", name, imported)
			if ok && listed {
				assert.Contains(t, strings.Fields(may), ours, "%s imports %s", name, imported)
			}
			assert.False(t, ok && folder == "examples" && ours == "internal", "%s does not keep to the public API", name)
		}
	}
}

func TestHashingAndStorageLinkNoClient(t *testing.T) {
	for _, line := range goList(t, "-deps", "./hashing", "./storage") {
		assert.NotRegexp(t, `client-go|controller-runtime`, line[0])
	}
}
