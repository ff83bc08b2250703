package podupdate_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// files returns the text of each file with the extension, by path.
func files(t *testing.T, extension string) map[string]string {
	t.Helper()
	texts := map[string]string{}
	require.NoError(t, filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err == nil && filepath.Ext(path) == extension {
			var data []byte
			data, err = os.ReadFile(path)
			texts[path] = string(data)
		}
		return err
	}))
	require.NotEmpty(t, texts)
	return texts
}

func unindented(code string) string {
	lines := []string{""}
	for _, line := range strings.Split(code, "\n") {
		if words := strings.Fields(line); len(words) > 0 {
			lines = append(lines, strings.Join(words, " "))
		}
	}
	return strings.Join(lines, "\n") + "\n"
}

// Every Go block of a document is lines of one compiled file. A line "// ..." skips ahead.
func TestTheCodeInDocumentsIsCompiled(t *testing.T) {
	sources, blocks := files(t, ".go"), 0
	for path, text := range files(t, ".md") {
		for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(text, -1) {
			quoted := regexp.QuoteMeta(unindented(block[1]))
			pattern := regexp.MustCompile("(?s)" + strings.ReplaceAll(quoted, "\n// \\.\\.\\.\n", "\n(.*\n)?"))
			found := false
			for _, source := range sources {
				found = found || pattern.MatchString(unindented(source))
			}
			blocks++
			assert.True(t, found, "%s has code that is in no Go file:\n%s", path, block[1])
		}
	}
	require.Positive(t, blocks)
}

// anchors returns the names that GitHub gives to a document's headings.
func anchors(text string) (names []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(text, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}

func TestLinksBetweenDocumentsLeadSomewhere(t *testing.T) {
	documents := files(t, ".md")
	for path, text := range documents {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(text, -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			_, err := os.Stat(target)
			assert.NoError(t, err, "in %s", path)
			if link[2] != "" {
				assert.Contains(t, anchors(documents[target]), link[2], "%s links to a heading that %s lacks", path, target)
			}
		}
	}
}

func TestEveryReasonIsExportedAndDocumented(t *testing.T) {
	reasons := regexp.MustCompile(`Reason = "(\w+)"`).FindAllStringSubmatch(files(t, ".go")[filepath.Join("internal", "reason", "reason.go")], -1)
	require.NotEmpty(t, reasons)
	exported := files(t, ".go")[filepath.Join("inplace", "reasons.go")]
	page := files(t, ".md")[filepath.Join("docs", "reasons.md")]
	for _, reason := range reasons {
		assert.True(t, strings.Contains(page, "`"+reason[1]+"`"), "docs/reasons.md lacks %s", reason[1])
		assert.Contains(t, exported, "Reason"+reason[1]+" Reason = reason."+reason[1]+"\n")
	}
}

func TestEveryNoteIsExportedAndDocumented(t *testing.T) {
	sources := files(t, ".go")
	notes := regexp.MustCompile(`Reason = "(\w+)"`).FindAllStringSubmatch(sources[filepath.Join("internal", "reason", "note.go")], -1)
	require.NotEmpty(t, notes)
	page := files(t, ".md")[filepath.Join("docs", "reasons.md")]
	for _, note := range notes {
		assert.True(t, strings.Contains(page, "| `"+note[1]+"` |"), "docs/reasons.md lacks %s", note[1])
		assert.Contains(t, sources[filepath.Join("inplace", "notes.go")], "Note"+note[1]+" Reason = reason."+note[1]+"\n")
	}
}
