package apiserver

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/podupdate/podupdate/fake/internal/kube"
)

// watchStream follows the store's log as it is read, so it needs no goroutine and drops no event.
type watchStream struct {
	server   *Server
	call     *call
	sel      selection
	position int
	unread   bytes.Buffer
	done     <-chan struct{}
	cancel   context.CancelFunc
}

func (s *Server) watch(c *call) (response, error) {
	w := &watchStream{server: s, call: c}
	var err error
	if w.sel, err = c.selection(); err != nil {
		return response{}, err
	}
	if w.position, err = s.requestedVersion(c); err != nil {
		return response{}, err
	}
	var timeout int64
	if text := c.query.Get("timeoutSeconds"); text != "" {
		if timeout, err = strconv.ParseInt(text, 10, 64); err != nil {
			return response{}, apierrors.NewBadRequest("timeoutSeconds: " + err.Error())
		}
	}
	if err := w.begin(); err != nil {
		return response{}, err
	}
	var ctx context.Context
	if timeout > 0 {
		ctx, w.cancel = context.WithTimeout(c.ctx, kube.Seconds(timeout))
	} else {
		ctx, w.cancel = context.WithCancel(c.ctx)
	}
	w.done = ctx.Done()
	return response{code: http.StatusOK, stream: w}, nil
}

// begin queues the objects that exist, for a watch that starts with them.
func (w *watchStream) begin() error {
	streamingList := w.call.flag("sendInitialEvents")
	if w.position > 0 && !streamingList {
		return nil
	}
	var found []*revision
	found, w.position = w.server.store.list(w.sel, 0)
	if w.call.query.Has("sendInitialEvents") && !streamingList {
		return nil
	}
	for _, r := range found {
		if err := w.queue(watch.Added, r.encodings); err != nil {
			return err
		}
	}
	if !streamingList {
		return nil
	}
	bookmark, err := json.Marshal(metav1.PartialObjectMetadata{TypeMeta: w.call.typeMeta(""), ObjectMeta: metav1.ObjectMeta{
		ResourceVersion: strconv.Itoa(w.position),
		Annotations:     map[string]string{"k8s.io/initial-events-end": "true"},
	}})
	if err == nil {
		w.queueJSON(watch.Bookmark, bookmark)
	}
	return err
}

func (w *watchStream) queue(event watch.EventType, object encodings) error {
	body, err := w.call.view(object)
	if err == nil {
		w.queueJSON(event, body)
	}
	return err
}

func (w *watchStream) queueJSON(event watch.EventType, object []byte) {
	fmt.Fprintf(&w.unread, "{\"type\":%q,\"object\":%s}\n", event, object)
}

func (w *watchStream) Read(p []byte) (int, error) {
	for w.unread.Len() == 0 {
		revisions, changed := w.server.store.since(w.position)
		if len(revisions) > 0 {
			if err := w.advance(revisions[0]); err != nil {
				return 0, err
			}
			continue
		}
		select {
		case <-changed:
		case <-w.done:
			return 0, io.EOF
		case <-w.server.closed:
			return 0, io.EOF
		}
	}
	return w.unread.Read(p)
}

// advance treats entering and leaving the selection as being added and deleted.
func (w *watchStream) advance(r *revision) error {
	w.position = r.number
	switch was, is := w.sel.matches(r.previous), w.sel.matches(r); {
	case was && is:
		return w.queue(watch.Modified, r.encodings)
	case is:
		return w.queue(watch.Added, r.encodings)
	case was:
		return w.queue(watch.Deleted, r.encodings)
	}
	return nil
}

func (w *watchStream) Close() error {
	w.cancel()
	return nil
}
