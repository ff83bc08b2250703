package kubelet

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1informers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

const (
	runWorkers = 8
	// Run looks at the clock at this interval of real time, so that any clock can drive it.
	clockPoll  = 10 * time.Millisecond
	retryPause = 100 * time.Millisecond
)

type runner struct {
	kubelet  *Kubelet
	informer cache.SharedIndexInformer
	queue    workqueue.Interface // The typed queue is newer than the oldest supported client-go.
}

// PrepareRun returns a function that steps pods as they change, until its context ends.
func (k *Kubelet) PrepareRun() (func(context.Context), error) {
	clientset, err := kubernetes.NewForConfig(k.config)
	if err != nil {
		return nil, fmt.Errorf("kubelet: %w", err)
	}
	r := &runner{kubelet: k, informer: corev1informers.NewPodInformer(clientset, k.opts.Namespace, 0, cache.Indexers{})}
	_, err = r.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: r.enqueue, UpdateFunc: func(_, pod any) { r.enqueue(pod) }, DeleteFunc: r.enqueue,
	})
	if err != nil {
		return nil, fmt.Errorf("kubelet: %w", err)
	}
	return r.run, nil
}

func (r *runner) enqueue(pod any) {
	if name, err := cache.DeletionHandlingMetaNamespaceKeyFunc(pod); err == nil {
		if parsed, err := cache.ParseObjectName(name); err == nil {
			r.queue.Add(parsed.AsNamespacedName())
		}
	}
}

func (r *runner) run(ctx context.Context) {
	r.queue = workqueue.New()
	var group sync.WaitGroup
	defer group.Wait()
	defer r.queue.ShutDown()
	spawn := func(work func()) {
		group.Add(1)
		go func() {
			defer group.Done()
			work()
		}()
	}
	spawn(func() { r.informer.Run(ctx.Done()) })

	ticker := time.NewTicker(clockPoll)
	defer ticker.Stop()
	for working := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		// Before the cache has filled, a pod that is not in it would pass for deleted.
		if !working && r.informer.HasSynced() {
			working = true
			for range runWorkers {
				spawn(func() { r.work(ctx) })
			}
		}
		r.enqueueDue()
	}
}

func (r *runner) enqueueDue() {
	k := r.kubelet
	k.mu.Lock()
	defer k.mu.Unlock()
	now := k.now()
	for key, p := range k.pods {
		if p.wake != nil && !now.Before(*p.wake) {
			r.queue.Add(key)
		}
	}
}

func (r *runner) work(ctx context.Context) {
	for {
		item, shutDown := r.queue.Get()
		if shutDown {
			return
		}
		if key, ok := item.(types.NamespacedName); ok && ctx.Err() == nil {
			if _, err := r.kubelet.drain(ctx, key, r.cached); err != nil && ctx.Err() == nil {
				logr.FromContextOrDiscard(ctx).Error(err, "Kubelet step failed")
				select {
				case <-ctx.Done():
				case <-time.After(retryPause):
					r.queue.Add(key)
				}
			}
		}
		r.queue.Done(item)
	}
}

func (r *runner) cached(_ context.Context, key types.NamespacedName) (*corev1.Pod, error) {
	item, _, err := r.informer.GetStore().GetByKey(key.String())
	pod, _ := item.(*corev1.Pod)
	return pod, err
}
