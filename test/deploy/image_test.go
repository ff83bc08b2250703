//go:build linux

package deploy

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"

	"github.com/stretchr/testify/require"

	"github.com/podupdate/podupdate/test/internal/operator"
)

// loadController puts the image that the manifests name on the node, which has no builder. Unlike the Dockerfile's
// binary, this one takes its C library along, so that it shares the build of the tests.
func (s *stage) loadController() {
	read := func(path string) []byte {
		data, err := os.ReadFile(path)
		require.NoError(s, err)
		return data
	}
	binary := operator.Build(s, source)
	files := map[string][]byte{"workload": read(binary)}
	libraries, _ := s.try("ldd", binary) // It fails for a static binary.
	for _, path := range regexp.MustCompile(`/\S+`).FindAllString(libraries, -1) {
		files[path[1:]] = read(path)
	}
	layer, archive := s.tarOf(files), filepath.Join(s.TempDir(), "image.tar")
	require.NoError(s, os.WriteFile(archive, s.tarOf(map[string][]byte{
		"layer.tar":     layer,
		"manifest.json": []byte(`[{"Config": "config.json", "Layers": ["layer.tar"], "RepoTags": ["podupdate-workload:dev"]}]`),
		"config.json": fmt.Appendf(nil, `{"architecture": %q, "os": "linux", "config": {"User": "65532", "Entrypoint": ["/workload"]},
			"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`, runtime.GOARCH, sha256.Sum256(layer)),
	}), 0o600))
	s.run("ctr", "-n", "k8s.io", "images", "import", archive)
}

func (s *stage) tarOf(files map[string][]byte) []byte {
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	for name, content := range files {
		require.NoError(s, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}))
		_, err := archive.Write(content)
		require.NoError(s, err)
	}
	require.NoError(s, archive.Close())
	return data.Bytes()
}
