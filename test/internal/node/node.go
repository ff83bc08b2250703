//go:build linux

package node

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
)

// A Node is the node of the hack/real-node that runs the test. The two share a PID namespace that
// holds nothing else, so no signal from here can reach a process outside that cluster.
type Node struct{ dir, cgroup string }

// Local returns the node, or skips the test on any other cluster.
func Local(t testing.TB) Node {
	t.Helper()
	n := Node{dir: os.Getenv("CLUSTER_DIR"), cgroup: os.Getenv("REAL_NODE_CGROUP")}
	if n.cgroup == "" {
		t.Skip("the test reads the node's processes and cgroups; run it under hack/real-node")
	}
	require.DirExists(t, filepath.Join("/sys/fs/cgroup/memory", n.cgroup, "kubepods"))
	return n
}

// SignalKubelet pauses the kubelet with SIGSTOP, resumes it with SIGCONT or restarts it with SIGKILL.
func (n Node) SignalKubelet(t testing.TB, signal syscall.Signal) {
	t.Helper()
	var pid int
	runs := func() bool {
		pid = int(number(n.dir, "kubelet.pid"))
		return read("/proc", strconv.Itoa(pid), "comm") == "kubelet"
	}
	// One that has ended is started again a second later.
	for waited := time.Duration(0); !runs(); waited += 100 * time.Millisecond {
		require.Less(t, waited, 30*time.Second, "kubelet.pid names no running kubelet")
		time.Sleep(100 * time.Millisecond)
	}
	require.NoError(t, syscall.Kill(pid, signal))
}

// Reconfigure restarts the kubelet with one more line in its configuration, until the test ends.
func (n Node) Reconfigure(t testing.TB, line string) {
	t.Helper()
	use := func(config string) {
		require.NoError(t, os.WriteFile(filepath.Join(n.dir, "kubelet.yaml"), []byte(config), 0o600))
		n.SignalKubelet(t, syscall.SIGKILL)
	}
	before := read(n.dir, "kubelet.yaml")
	use(before + "\n" + line)
	t.Cleanup(func() { use(before) })
}

// Limits are in millicores and MiB. One that is not set is larger than any that is.
type Limits struct{ CPU, Memory int64 }

// A Process is the first process of a container or a sandbox.
type Process struct {
	// ID is the container's, without the runtime's prefix.
	ID  string
	PID int
	// Content is the file /version of its image.
	Content string
	// Started says that it has made the file /started.
	Started bool
	Env     map[string]string
	Limits  Limits
}

// Kill ends the process as a crash would. It fails if the process has gone already.
func (p Process) Kill() error { return syscall.Kill(p.PID, syscall.SIGKILL) }

// A Truth is what a pod has on the node.
type Truth struct {
	// Limits are those of the pod's cgroup, which bound its containers' together.
	Limits    Limits
	Processes []Process
}

// Truth reads the pod's cgroups and /proc. A process that starts or ends meanwhile may be left out.
func (n Node) Truth(pod types.UID) (truth Truth) {
	for _, class := range []string{"", "burstable", "besteffort"} {
		group := filepath.Join(n.cgroup, "kubepods", class, "pod"+string(pod))
		entries, err := os.ReadDir(filepath.Join("/sys/fs/cgroup/memory", group))
		if err != nil {
			continue
		}
		truth.Limits = limitsOf(group)
		for _, entry := range entries {
			if !entry.IsDir() {
				continue
			}
			if p, ok := firstProcess(filepath.Join(group, entry.Name())); ok {
				truth.Processes = append(truth.Processes, p)
			}
		}
	}
	return truth
}

func firstProcess(group string) (Process, bool) {
	for _, pid := range strings.Fields(read("/sys/fs/cgroup/memory", group, "cgroup.procs")) {
		// Until the runtime hands over to the image's shell, the process has the runtime's name.
		status := read("/proc", pid, "status")
		if !strings.HasPrefix(status, "Name:\tsh\n") || !strings.Contains(status, "\nNSpid:\t"+pid+"\t1\n") {
			continue
		}
		p := Process{ID: filepath.Base(group), Env: map[string]string{}, Limits: limitsOf(group)}
		p.PID, _ = strconv.Atoi(pid)
		for _, pair := range strings.Split(read("/proc", pid, "environ"), "\x00") {
			name, value, _ := strings.Cut(pair, "=")
			p.Env[name] = value
		}
		_, err := os.Stat(filepath.Join("/proc", pid, "root/started"))
		p.Started = err == nil
		// This is read last: if it is there, the process lived through the reads above.
		p.Content = read("/proc", pid, "root/version")
		return p, p.Content != "" && p.Env["PATH"] != ""
	}
	return Process{}, false
}

func limitsOf(group string) Limits {
	limits := Limits{CPU: 1 << 40, Memory: number("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes") >> 20}
	quota, period := number("/sys/fs/cgroup/cpu", group, "cpu.cfs_quota_us"), number("/sys/fs/cgroup/cpu", group, "cpu.cfs_period_us")
	if quota >= 0 {
		limits.CPU = quota * 1000 / max(period, 1)
	}
	return limits
}

// read returns "" for a file that has gone with its process.
func read(path ...string) string {
	data, _ := os.ReadFile(filepath.Join(path...))
	return strings.TrimSpace(string(data))
}

func number(path ...string) int64 {
	n, _ := strconv.ParseInt(read(path...), 10, 64)
	return n
}
