package contract

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/node"
)

const manifestType = "application/vnd.docker.distribution.manifest.v2+json"

// realMachine is the node of hack/real-node. Its images come from a registry of its own, which
// serves the layer of the test image v1 under other configurations.
type realMachine struct {
	clock.RealClock
	t          *testing.T
	server     *server
	node       string
	upstream   *url.URL // the test images' repository
	repository string

	mu     sync.Mutex
	served map[string]blob // by tag or digest
}

type blob struct {
	mediaType string
	body      []byte
	delay     time.Duration
}

func newRealMachine(t *testing.T, s *server, node string) *realMachine {
	m := &realMachine{t: t, server: s, node: node, served: map[string]blob{}}
	if os.Getenv("REAL_NODE_CGROUP") == "" {
		t.Skip("this reaches into the node, so it runs only under hack/real-node")
	}
	host, name, _ := strings.Cut(strings.TrimSuffix(cluster.PullImage(""), ":"), "/")
	registry := &url.URL{Scheme: "http", Host: host}
	proxy := httputil.NewSingleHostReverseProxy(registry)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.mu.Lock()
		b, ours := m.served[path.Base(r.URL.Path)]
		m.mu.Unlock()
		if !ours {
			proxy.ServeHTTP(w, r)
			return
		}
		time.Sleep(b.delay)
		w.Header().Set("Content-Type", b.mediaType)
		w.Header().Set("Docker-Content-Digest", digestOf(b.body))
		w.Header().Set("Content-Length", strconv.Itoa(len(b.body)))
		_, _ = w.Write(b.body)
	}))
	t.Cleanup(web.Close)
	m.upstream, m.repository = registry.JoinPath("v2", name), web.Listener.Addr().String()+"/"+name
	return m
}

func (m *realMachine) nodeName() string { return m.node }
func (m *realMachine) tick(*corev1.Pod) { time.Sleep(250 * time.Millisecond) }

func (m *realMachine) push(tag string, image fake.Image) string {
	if image.Unpullable {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.served, tag)
	} else {
		m.serve(blob{mediaType: manifestType, body: m.manifest(image)}, tag)
	}
	return m.repository + ":" + tag
}

func (m *realMachine) pushTwice(image fake.Image) (string, string) {
	var names []string
	for _, space := range []string{"", " "} {
		names = append(names, m.repository+"@"+m.serve(blob{mediaType: manifestType, body: append(m.manifest(image), space...)}))
	}
	return slices.Min(names), slices.Max(names)
}

// serve offers the blob under its digest, which it returns, and under the tags.
func (m *realMachine) serve(b blob, tags ...string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, name := range append(tags, digestOf(b.body)) {
		m.served[name] = b
	}
	return digestOf(b.body)
}

// manifest makes an image that behaves as described, in its Content, times and memory.
func (m *realMachine) manifest(image fake.Image) []byte {
	var base struct {
		Config struct{ MediaType, Digest string }
		Layers json.RawMessage
	}
	m.fetch("manifests/v1", &base)
	var config struct {
		Architecture string
		RootFS       json.RawMessage
	}
	m.fetch("blobs/"+base.Config.Digest, &config)

	work := "sleep 86400"
	if image.MemoryBytes > 0 { // dd holds its buffer for as long as nobody reads the pipe.
		work = fmt.Sprintf("busybox mkfifo /pipe; sleep 86400 </pipe & busybox dd if=/dev/zero bs=%d count=1 >/pipe", image.MemoryBytes)
	}
	script := fmt.Sprintf(`trap 'trap "" TERM; sleep %.0f; exit 0' TERM; { sleep %.0f; : >/started; } & %s & wait $!`,
		image.StopTime.Seconds(), image.StartTime.Seconds(), work)
	// The author keeps the content apart from that of other scenarios on the node.
	body := fmt.Appendf(nil, `{"author":%q,"architecture":%q,"os":"linux","rootfs":%s,"config":{"Env":["PATH=/bin",%q],"Cmd":["sh","-c",%q]}}`,
		m.repository, config.Architecture, config.RootFS, "CONTENT="+image.Content, script)
	digest := m.serve(blob{base.Config.MediaType, body, image.PullTime})
	return fmt.Appendf(nil, `{"schemaVersion":2,"mediaType":%q,"config":{"mediaType":%q,"digest":%q,"size":%d},"layers":%s}`,
		manifestType, base.Config.MediaType, digest, len(body), base.Layers)
}

func (m *realMachine) fetch(name string, into any) {
	request, err := http.NewRequestWithContext(m.server.ctx, http.MethodGet, m.upstream.JoinPath(name).String(), http.NoBody)
	require.NoError(m.t, err)
	request.Header.Set("Accept", manifestType)
	response, err := http.DefaultClient.Do(request)
	require.NoError(m.t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	require.NoError(m.t, err)
	require.Equal(m.t, http.StatusOK, response.StatusCode, "%s", body)
	require.NoError(m.t, json.Unmarshal(body, into))
}

func (m *realMachine) killSandbox(pod *corev1.Pod) {
	ctr := func(args ...string) string {
		out, err := exec.CommandContext(m.server.ctx, "ctr", append([]string{"-n", "k8s.io"}, args...)...).Output()
		require.NoError(m.t, err)
		return strings.TrimSpace(string(out))
	}
	id := ctr("containers", "ls", "-q", fmt.Sprintf(`labels."io.kubernetes.pod.uid"==%s,labels."io.cri-containerd.kind"==sandbox`, pod.UID))
	ctr("tasks", "kill", "-s", "KILL", id)
}

// restartKubelet leaves the new start to hack/real-node: a second kubelet would race with that one.
func (m *realMachine) restartKubelet() { node.Local(m.t).SignalKubelet(m.t, syscall.SIGKILL) }

func (m *realMachine) shell(pod *corev1.Pod, script string) string {
	return m.server.real.Exec(m.t, pod, "app", "sh", "-c", script)
}

func (m *realMachine) number(pod *corev1.Pod, script string) int64 {
	n, err := strconv.ParseInt(m.shell(pod, script), 10, 64)
	require.NoError(m.t, err)
	return n
}

func (m *realMachine) env(pod *corev1.Pod, name string) string { return m.shell(pod, "echo $"+name) }

func (m *realMachine) content(pod *corev1.Pod) string { return m.env(pod, "CONTENT") }

func (m *realMachine) hasStarted(pod *corev1.Pod) bool {
	return m.shell(pod, "! test -e /started || echo yes") == "yes"
}

func (m *realMachine) memoryLimit(pod *corev1.Pod) int64 {
	// Under cgroup v2 a container sees only its own limit, and not the pod's.
	return m.number(pod, "cat /sys/fs/cgroup/memory.max 2>/dev/null || busybox sed -n 's/^hierarchical_memory_limit //p' /sys/fs/cgroup/memory/memory.stat")
}

func (m *realMachine) file(pod *corev1.Pod, path string) string { return m.shell(pod, "cat "+path) }

func (m *realMachine) volumeSize(pod *corev1.Pod, path string) int64 {
	return m.number(pod, "echo $(( $(busybox stat -f -c '%b * %S' "+path+") ))")
}
