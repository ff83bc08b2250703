//go:build linux

package redis

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	discoveryclient "k8s.io/client-go/kubernetes/typed/discovery/v1"
	"k8s.io/utils/ptr"
)

// ask sends one command, and returns the first line of the answer or what went wrong.
func ask(address, command string) string {
	const patience = 10 * time.Second
	conn, err := (&net.Dialer{Timeout: patience}).DialContext(context.Background(), "tcp", net.JoinHostPort(address, "6379"))
	if err != nil {
		return err.Error()
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(patience))
	_, _ = fmt.Fprintf(conn, "%s\r\n", command)
	line, err := bufio.NewReader(conn).ReadString('\n')
	if err != nil {
		return err.Error()
	}
	return strings.TrimSpace(line)
}

// A report is what the client has seen. It reads no pod, and shares no code with the library.
type report struct {
	// writes counts those that each address has acknowledged.
	writes map[string]int
	// failures has the answer of each write that failed or did not follow the one before.
	failures []string
	// mostDown counts the servers that had no ready endpoint or did not answer.
	mostDown int
	// loading counts the times that a server which had no ready endpoint was found reading its data.
	loading int
}

// write counts up on every ready endpoint of the Service, until the context ends.
func write(ctx context.Context, endpoints discoveryclient.EndpointSliceInterface) (r report) {
	for r.writes = map[string]int{}; ; time.Sleep(50 * time.Millisecond) {
		list, err := endpoints.List(ctx, metav1.ListOptions{})
		if ctx.Err() != nil {
			return r
		} else if err != nil {
			r.failures = append(r.failures, err.Error())
			continue
		}
		down := replicas
		for _, slice := range list.Items {
			for _, endpoint := range slice.Endpoints {
				if r.visit(endpoint.Addresses[0], ptr.Deref(endpoint.Conditions.Ready, true)) {
					down--
				}
			}
		}
		r.mostDown = max(r.mostDown, down)
	}
}

// visit reports whether the server took a write.
func (r *report) visit(address string, ready bool) bool {
	if !ready {
		if strings.HasPrefix(ask(address, "PING"), "-LOADING") {
			r.loading++
		}
		return false
	}
	if answer := ask(address, "INCR counter"); answer != fmt.Sprint(":", r.writes[address]+1) {
		r.failures = append(r.failures, answer)
		return false
	}
	r.writes[address]++
	return true
}
