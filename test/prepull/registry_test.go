package prepull_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/podupdate/podupdate/test/internal/cluster"
)

const manifestType = "application/vnd.docker.distribution.manifest.v2+json"

// slowImage puts a proxy in front of the node's registry, and names an image in it that has v2's
// files under a configuration that the node lacks. The pull goes on when hold returns.
func (f *fixture) slowImage(hold func()) string {
	host, repository, _ := strings.Cut(strings.TrimSuffix(cluster.PullImage(""), ":"), "/")
	if !strings.HasPrefix(host, "localhost:") {
		cluster.Unavailable(f, "the node and its registry must be on this machine's loopback")
	}
	registry := &url.URL{Scheme: "http", Host: host}
	var manifest struct {
		SchemaVersion int    `json:"schemaVersion"`
		MediaType     string `json:"mediaType"`
		Config        struct {
			MediaType string `json:"mediaType"`
			Digest    string `json:"digest"`
			Size      int    `json:"size"`
		} `json:"config"`
		Layers json.RawMessage `json:"layers"`
	}
	require.NoError(f, json.Unmarshal(f.fetch(registry.JoinPath("v2", repository, "manifests/v2")), &manifest))
	config := f.fetch(registry.JoinPath("v2", repository, "blobs", manifest.Config.Digest))
	config = fmt.Appendf(nil, `{"author":%q,%s`, f.Namespace, config[1:])
	manifest.Config.Digest, manifest.Config.Size = digestOf(config), len(config)
	text, err := json.Marshal(manifest)
	require.NoError(f, err)

	proxy := httputil.NewSingleHostReverseProxy(registry)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := text
		switch path.Base(r.URL.Path) {
		case "slow", digestOf(text):
			w.Header().Set("Content-Type", manifest.MediaType)
		case manifest.Config.Digest:
			hold()
			body = config
		default:
			proxy.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Docker-Content-Digest", digestOf(body))
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		_, _ = w.Write(body)
	}))
	f.Cleanup(server.Close)
	return server.Listener.Addr().String() + "/" + repository + ":slow"
}

func (f *fixture) fetch(from *url.URL) []byte {
	request, err := http.NewRequestWithContext(f.Ctx, http.MethodGet, from.String(), http.NoBody)
	require.NoError(f, err)
	request.Header.Set("Accept", manifestType)
	response, err := http.DefaultClient.Do(request)
	require.NoError(f, err)
	defer func() { require.NoError(f, response.Body.Close()) }()
	body, err := io.ReadAll(response.Body)
	require.NoError(f, err)
	require.Equal(f, http.StatusOK, response.StatusCode, "%s", body)
	return body
}

func digestOf(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }
