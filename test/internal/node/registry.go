package node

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
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/podupdate/podupdate/test/internal/cluster"
)

const manifestType = "application/vnd.docker.distribution.manifest.v2+json"

// A Registry serves the files of the test images under tags that a test sets. The node knows its
// images by no other name, so what status says of them does not depend on other tests.
// Its methods are safe for concurrent use.
type Registry struct {
	repository string
	originals  map[string]original

	mu sync.Mutex
	// objects has manifests and configurations, by tag and by digest.
	objects map[string]object
	// contents has all that each image name has stood for.
	contents map[string][]string
	// password is asked of every request, unless it is empty.
	password string
	lookups  int
}

type original struct {
	manifest manifest
	config   []byte
}

type manifest struct {
	SchemaVersion int    `json:"schemaVersion"`
	MediaType     string `json:"mediaType"`
	Config        struct {
		MediaType string `json:"mediaType"`
		Digest    string `json:"digest"`
		Size      int    `json:"size"`
	} `json:"config"`
	Layers json.RawMessage `json:"layers"`
}

type object struct {
	body []byte
	hold func()
}

// NewRegistry starts a registry with no tags. Layers come from the registry of [cluster.PullImage].
func NewRegistry(t testing.TB) *Registry {
	t.Helper()
	host, repository, _ := strings.Cut(strings.TrimSuffix(cluster.PullImage(""), ":"), "/")
	if !strings.HasPrefix(host, "localhost:") {
		cluster.Unavailable(t, "the node and its registry must be on this machine's loopback")
	}
	upstream, author := &url.URL{Scheme: "http", Host: host}, rand.String(12)
	r := &Registry{originals: map[string]original{}, objects: map[string]object{}, contents: map[string][]string{}}
	for _, content := range []string{"v1", "v2", "v3", "crash"} {
		var o original
		require.NoError(t, json.Unmarshal(fetch(t, upstream.JoinPath("v2", repository, "manifests", content)), &o.manifest))
		o.config = withField(fetch(t, upstream.JoinPath("v2", repository, "blobs", o.manifest.Config.Digest)), "author", author)
		r.originals[content] = o
	}
	server := httptest.NewServer(r.handler(httputil.NewSingleHostReverseProxy(upstream)))
	t.Cleanup(server.Close)
	r.repository = server.Listener.Addr().String() + "/" + repository
	return r
}

// Name is the image name of a tag, whether it is set or not.
func (r *Registry) Name(tag string) string { return r.repository + ":" + tag }

// Tag sets or moves a tag to the content v1, v2, v3 or crash, and returns its image name.
// Tags of one content are names of one image.
func (r *Registry) Tag(tag, content string) string {
	return r.put(r.Name(tag), content, r.manifestOf(content, object{body: r.originals[content].config}))
}

// Slow is [Registry.Tag] for an image that the node lacks. A pull of it goes on when hold returns.
func (r *Registry) Slow(tag, content string, hold func()) string {
	return r.put(r.Name(tag), content, r.manifestOf(content, object{withField(r.originals[content].config, "comment", tag), hold}))
}

// TwoDigests returns two names of one image that differ in their digest, in sorted order.
func (r *Registry) TwoDigests(content string) (names []string) {
	plain := r.manifestOf(content, object{body: r.originals[content].config})
	for _, text := range [][]byte{plain, append(slices.Clone(plain), '\n')} {
		names = append(names, r.put(r.repository+"@"+digestOf(text), content, text))
	}
	slices.Sort(names)
	return names
}

// Untag removes a tag.
func (r *Registry) Untag(tag string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.objects, tag)
}

// Lock makes the registry private, and returns the Docker configuration that has its credentials.
func (r *Registry) Lock() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.password = rand.String(12)
	return fmt.Sprintf(`{"auths":{%q:{"username":"test","password":%q}}}`, path.Dir(r.repository), r.password)
}

// Lookups counts the requests for a manifest. Every pull makes one, even of layers that the node has.
func (r *Registry) Lookups() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lookups
}

// Contents returns all that an image name has stood for. It is empty if the name cannot be pulled.
func (r *Registry) Contents(name string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.contents[name])
}

// manifestOf stores a configuration, and returns the manifest that joins it to the content's layers.
func (r *Registry) manifestOf(content string, config object) []byte {
	m := r.originals[content].manifest
	m.Config.Digest, m.Config.Size = digestOf(config.body), len(config.body)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.objects[m.Config.Digest] = config
	// It was decoded from JSON, so it encodes.
	text, _ := json.Marshal(m)
	return text
}

func (r *Registry) put(name, content string, text []byte) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	tagOrDigest := name[len(r.repository)+1:]
	r.objects[tagOrDigest], r.objects[digestOf(text)] = object{body: text}, object{body: text}
	if !slices.Contains(r.contents[name], content) {
		r.contents[name] = append(r.contents[name], content)
	}
	return name
}

func (r *Registry) handler(upstream http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		folder, name := path.Split(request.URL.Path)
		_, password, _ := request.BasicAuth()
		isManifest := path.Base(folder) == "manifests"
		r.mu.Lock()
		o, ours := r.objects[name]
		allowed := r.password == "" || r.password == password
		if isManifest {
			r.lookups++
		}
		r.mu.Unlock()
		switch {
		case !allowed:
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		case !ours && isManifest:
			http.NotFound(w, request)
			return
		case !ours:
			upstream.ServeHTTP(w, request)
			return
		case isManifest:
			w.Header().Set("Content-Type", manifestType)
		case o.hold != nil:
			o.hold()
		}
		w.Header().Set("Docker-Content-Digest", digestOf(o.body))
		w.Header().Set("Content-Length", strconv.Itoa(len(o.body)))
		_, _ = w.Write(o.body)
	}
}

func withField(config []byte, key, value string) []byte {
	return fmt.Appendf(nil, `{%q:%q,%s`, key, value, config[1:])
}

func fetch(t testing.TB, from *url.URL) []byte {
	t.Helper()
	request, err := http.NewRequestWithContext(cluster.Context(t), http.MethodGet, from.String(), http.NoBody)
	require.NoError(t, err)
	request.Header.Set("Accept", manifestType)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer func() { require.NoError(t, response.Body.Close()) }()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode, "%s", body)
	return body
}

func digestOf(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }
