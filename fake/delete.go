package fake

import (
	"encoding/json"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func (s *server) delete(c *call) (response, error) {
	opts, err := c.deleteOptions()
	if err != nil {
		return response{}, err
	}
	old := s.store.get(c.key())
	if old == nil {
		return response{}, c.notFound()
	}
	if p := opts.Preconditions; p != nil {
		if p.UID != nil && *p.UID != old.meta.UID {
			return response{}, c.conflict("the UID in the precondition (%s) does not match the UID in record (%s)", *p.UID, old.meta.UID)
		}
		if p.ResourceVersion != nil && *p.ResourceVersion != old.meta.ResourceVersion {
			return response{}, c.conflict("the ResourceVersion in the precondition (%s) does not match the ResourceVersion in record (%s)",
				*p.ResourceVersion, old.meta.ResourceVersion)
		}
	}

	next := *old
	grace, began := gracePeriod(old, opts), s.now().Time
	if old.meta.DeletionTimestamp != nil {
		// A second delete can only shorten the wait.
		earlier := ptr.Deref(old.meta.DeletionGracePeriodSeconds, 0)
		if opts.GracePeriodSeconds == nil || grace >= earlier {
			return c.respond(http.StatusOK, old.revision.json)
		}
		began = old.meta.DeletionTimestamp.Add(-seconds(earlier))
	} else if next.meta.Generation > 0 {
		next.meta.Generation++
	}
	next.meta.DeletionTimestamp, next.meta.DeletionGracePeriodSeconds = ptr.To(apiTime(began.Add(seconds(grace)))), &grace
	if err := next.syncMetadata(); err != nil {
		return response{}, err
	}
	return s.commit(c, http.StatusOK, old, &next, next.isReleased())
}

// seconds caps at a century, so that no number in a request overflows a Duration.
func seconds(n int64) time.Duration { return time.Duration(min(n, 100*365*24*3600)) * time.Second }

func (c *call) deleteOptions() (*metav1.DeleteOptions, error) {
	opts := &metav1.DeleteOptions{}
	var err error
	if len(c.Body) > 0 {
		err = json.Unmarshal(c.Body, opts)
	} else {
		err = metav1.Convert_url_Values_To_v1_DeleteOptions(&c.query, opts, nil)
	}
	if err != nil {
		return nil, apierrors.NewBadRequest("delete options: " + err.Error())
	}
	if ptr.Deref(opts.PropagationPolicy, "") == metav1.DeletePropagationForeground {
		return nil, apierrors.NewBadRequest("foreground deletion needs a garbage collector, which the fake cluster lacks")
	}
	return opts, nil
}

// gracePeriod is zero unless a kubelet may have containers to stop.
func gracePeriod(o *object, opts *metav1.DeleteOptions) int64 {
	if o.spec == nil || o.spec.NodeName == "" || isTerminal(o.status.Phase) {
		return 0
	}
	grace := ptr.Deref(opts.GracePeriodSeconds, *o.spec.TerminationGracePeriodSeconds)
	if grace < 0 {
		return 1
	}
	return grace
}

func isTerminal(phase corev1.PodPhase) bool {
	return phase == corev1.PodSucceeded || phase == corev1.PodFailed
}

func (s *server) deleteCollection(c *call) (response, error) {
	sel, err := c.selection()
	if err != nil {
		return response{}, err
	}
	found, version := s.store.list(sel, 0)
	for _, r := range found {
		one := *c
		one.Verb, one.Name = verbDelete, r.key.name
		if _, err := s.write(&one); err != nil && !apierrors.IsNotFound(err) {
			return response{}, err
		}
	}
	return c.respondList(found, version)
}
