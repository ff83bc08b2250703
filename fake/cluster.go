package fake

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake/internal/apiserver"
	"github.com/podupdate/podupdate/fake/internal/kube"
)

// Cluster is an API server with one node. Its methods are safe for concurrent use.
type Cluster struct {
	server        *apiserver.Server
	config        *rest.Config
	clientOptions client.Options
	client        client.WithWatch
	clientset     kubernetes.Interface
	kubelet       *Kubelet

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	workers sync.WaitGroup
}

// test is the part of testing.TB that New needs, which GinkgoT has too.
type test interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// New starts a cluster that closes when the test ends: t is a testing.TB, or GinkgoT().
// It fails the test if the options are wrong.
func New(t test, opts Options) *Cluster {
	t.Helper()
	c, err := Start(opts)
	if err != nil {
		t.Fatalf("%v", err)
		return nil
	}
	t.Cleanup(c.Close)
	return c
}

// Start starts a cluster. The caller closes it.
func Start(opts Options) (*Cluster, error) {
	c := &Cluster{}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	if err := c.start(opts); err != nil {
		c.Close()
		return nil, fmt.Errorf("starting a fake cluster: %w", err)
	}
	return c, nil
}

func (c *Cluster) start(opts Options) error {
	rel, err := opts.release()
	if err != nil {
		return err
	}
	kinds := make([]apiserver.Kind, len(opts.Kinds))
	for i, kind := range opts.Kinds {
		kinds[i] = apiserver.Kind(kind)
	}
	if opts.Clock == nil {
		opts.Clock = clock.RealClock{}
	}
	if c.server, err = apiserver.New(rel, kinds, opts.Clock, c.ctx.Done()); err != nil {
		return err
	}
	c.config = c.server.Config()
	if opts.Listen {
		if err := c.listen(); err != nil {
			return err
		}
	}
	c.clientOptions = client.Options{Scheme: cmp.Or(opts.Scheme, scheme.Scheme), Mapper: c.server.RESTMapper()}
	if c.client, err = client.NewWithWatch(c.Config(), c.clientOptions); err != nil {
		return err
	}
	if c.clientset, err = newClientset(c.Config()); err != nil {
		return err
	}
	return c.startKubelet(opts, rel)
}

func (c *Cluster) listen() error {
	listener, err := (&net.ListenConfig{}).Listen(c.ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	c.config.Host, c.config.Transport = "http://"+listener.Addr().String(), nil
	web := &http.Server{Handler: c.server, ReadHeaderTimeout: time.Minute}
	c.spawn(func() { _ = web.Serve(listener) }) // Its error only says that Close was called.
	c.spawn(func() {
		<-c.ctx.Done()
		_ = web.Close()
	})
	return nil
}

func (c *Cluster) startKubelet(opts Options, rel kube.Release) error {
	node := opts.Kubelet
	node.Version = cmp.Or(node.Version, rel.String())
	node.ResizeGate = cmp.Or(node.ResizeGate, opts.ResizeGate)
	if node.Clock == nil {
		node.Clock = opts.Clock
	}
	var err error
	if c.kubelet, err = NewKubelet(c.ctx, c.server.Config(), node); err != nil {
		return err
	}
	if opts.RunKubelet {
		run, err := c.kubelet.node.PrepareRun()
		if err != nil {
			return err
		}
		c.spawn(func() { run(c.ctx) })
	}
	return nil
}

func (c *Cluster) spawn(work func()) {
	c.workers.Add(1)
	go func() {
		defer c.workers.Done()
		work()
	}()
}

// Close ends every watch, stops the kubelet and the listener, and waits for them. Later requests
// fail. It may be called more than once.
func (c *Cluster) Close() {
	c.cancel()
	c.workers.Wait()
}

// Config returns a new copy of the configuration for clients and managers. It asks for JSON and
// has no rate limit.
func (c *Cluster) Config() *rest.Config { return rest.CopyConfig(c.config) }

// Client returns a controller-runtime client with no cache.
func (c *Cluster) Client() client.WithWatch { return c.client }

// Clientset returns a client-go clientset.
func (c *Cluster) Clientset() kubernetes.Interface { return c.clientset }

// Kubelet returns the kubelet of the cluster's node.
func (c *Cluster) Kubelet() *Kubelet { return c.kubelet }

// Snapshot returns a stale reader: like a cache that has stopped, it shows the cluster as it is
// now, whatever is written later. Its reads are neither recorded nor intercepted.
func (c *Cluster) Snapshot() (client.Reader, error) {
	config, err := c.server.SnapshotConfig()
	if err != nil {
		return nil, err
	}
	return client.New(config, c.clientOptions)
}
