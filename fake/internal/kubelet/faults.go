package kubelet

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Exit makes a running container exit by itself. Status and any restart follow in later steps.
func (k *Kubelet) Exit(pod types.NamespacedName, name string, code int32) error {
	if code < 0 || code > 255 {
		return fmt.Errorf("kubelet: exit code %d is not from 0 to 255", code)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	p, c := k.find(pod, name)
	if c == nil || !c.isRunning() {
		return fmt.Errorf("kubelet: pod %s has no running container %q", pod, name)
	}
	reason := "Error"
	if code == 0 {
		reason = "Completed"
	}
	k.crash(p, c, code, reason)
	p.wakeAt(k.now())
	return nil
}

// FailNextResize makes the next attempt to resize one of the pod's containers without a restart
// fail with the message. The kubelet reports the error and tries again after a backoff.
func (k *Kubelet) FailNextResize(pod types.NamespacedName, message string) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	p := k.pods[pod]
	if p == nil {
		return fmt.Errorf("kubelet: pod %s has not been observed", pod)
	}
	p.resize.faults = append(p.resize.faults, message)
	return nil
}

// KillSandbox ends the process that holds the pod's namespaces. Its containers run on until the next sync.
func (k *Kubelet) KillSandbox(pod types.NamespacedName) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	p := k.pods[pod]
	if p == nil || !p.admitted || p.ending != nil {
		return fmt.Errorf("kubelet: pod %s has no sandbox", pod)
	}
	p.sandboxDead = true
	p.wakeAt(k.now())
	return nil
}

// Restart drops all that a kubelet holds only in memory.
func (k *Kubelet) Restart() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, p := range k.pods {
		p.sync, p.outdated = nil, true
		p.wakeAt(k.now())
		for _, c := range p.containers {
			c.attempts = noAttempts()
			if c.isRunning() {
				staysReady := k.release.CarriesStatusOver() && k.now().Sub(c.run.startedAt) >= 10*time.Second
				c.run.graceBegan, c.run.ready = nil, c.run.ready && (staysReady || !c.isProbed())
				// Its first status is worked out before it knows of any startup probe, and is then carried over.
				if k.release.CarriesStatusOver() {
					c.run.startup = passed
				}
			}
		}
	}
}
