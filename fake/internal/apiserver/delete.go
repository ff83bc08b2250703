package apiserver

import (
	"encoding/json"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/fake/internal/kube"
)

func (s *Server) delete(c *call) (response, error) {
	opts, err := c.deleteOptions()
	if err != nil {
		return response{}, err
	}
	old := s.store.get(c.key())
	if old == nil {
		return response{}, c.notFound()
	}
	if p := opts.Preconditions; p != nil {
		if p.UID != nil && *p.UID != old.Meta.UID {
			return response{}, c.conflict("the UID in the precondition (%s) does not match the UID in record (%s)", *p.UID, old.Meta.UID)
		}
		if p.ResourceVersion != nil && *p.ResourceVersion != old.Meta.ResourceVersion {
			return response{}, c.conflict("the ResourceVersion in the precondition (%s) does not match the ResourceVersion in record (%s)",
				*p.ResourceVersion, old.Meta.ResourceVersion)
		}
	}

	next := *old
	grace, began := gracePeriod(old, opts), s.now().Time
	if old.Meta.DeletionTimestamp != nil {
		// A second delete can only shorten the wait.
		earlier := ptr.Deref(old.Meta.DeletionGracePeriodSeconds, 0)
		if opts.GracePeriodSeconds == nil || grace >= earlier {
			return c.respond(http.StatusOK, old.revision.encodings)
		}
		began = old.Meta.DeletionTimestamp.Add(-kube.Seconds(earlier))
	} else if next.Meta.Generation > 0 {
		next.Meta.Generation++
	}
	next.Meta.DeletionTimestamp, next.Meta.DeletionGracePeriodSeconds = ptr.To(kube.APITime(began.Add(kube.Seconds(grace)))), &grace
	if c.evicts {
		if err := s.markEvicted(&next); err != nil {
			return response{}, err
		}
	}
	if err := next.SyncMetadata(); err != nil {
		return response{}, err
	}
	return s.commit(c, http.StatusOK, old, &next, next.isReleased())
}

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
	if o.Spec == nil || o.Spec.NodeName == "" || kube.IsTerminal(o.Status.Phase) {
		return 0
	}
	grace := ptr.Deref(opts.GracePeriodSeconds, *o.Spec.TerminationGracePeriodSeconds)
	if grace < 0 {
		return 1
	}
	return grace
}

func (s *Server) deleteCollection(c *call) (response, error) {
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
