package apiserver

import (
	"context"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podupdate/podupdate/fake/internal/kube"
)

// Request has the fields of fake.Request, which documents them.
type Request struct {
	Verb        string
	Resource    string
	Subresource string
	Namespace   string
	Name        string
	PatchType   types.PatchType
	DryRun      bool
	Body        []byte
	Kubelet     bool
	Code        int
}

// IsWrite reports whether the request would change something if it succeeded: a dry run does not.
func (r Request) IsWrite() bool {
	return !r.DryRun && r.Verb != verbGet && r.Verb != verbList && r.Verb != verbWatch
}

const (
	verbGet              = "get"
	verbList             = "list"
	verbWatch            = "watch"
	verbCreate           = "create"
	verbUpdate           = "update"
	verbPatch            = "patch"
	verbDelete           = "delete"
	verbDeleteCollection = "deletecollection"

	maxBodyBytes = 3 << 20
)

// call is a Request with what serving it takes.
type call struct {
	Request
	ctx             context.Context
	groupVersion    schema.GroupVersion
	kind            *Kind
	query           url.Values
	contentType     string
	manager         string
	metadataOnly    bool
	prefersProtobuf bool
	asOf            int
	// evicts marks the delete that an eviction makes.
	evicts bool
}

func (c *call) key() objectKey { return objectKey{c.kind, c.Namespace, c.Name} }

// parseCall returns nil for a path that names no resource.
func parseCall(r *http.Request) *call {
	c := &call{ctx: r.Context(), query: r.URL.Query()}
	parts := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	switch {
	case len(parts) > 2 && parts[0] == "api":
		c.groupVersion, parts = schema.GroupVersion{Version: parts[1]}, parts[2:]
	case len(parts) > 3 && parts[0] == "apis":
		c.groupVersion, parts = schema.GroupVersion{Group: parts[1], Version: parts[2]}, parts[3:]
	default:
		return nil
	}
	if len(parts) > 2 && parts[0] == "namespaces" {
		c.Namespace, parts = parts[1], parts[2:]
	}
	c.Resource = parts[0]
	if len(parts) > 1 {
		c.Name, c.Subresource = parts[1], strings.Join(parts[2:], "/")
	}
	c.Verb = verbOf(r.Method, c.Name != "", c.flag("watch"))
	c.contentType, _, _ = mime.ParseMediaType(r.Header.Get("Content-Type"))
	if c.Verb == verbPatch {
		c.PatchType = types.PatchType(c.contentType)
	}
	c.DryRun = c.query.Has("dryRun")
	c.Kubelet = r.UserAgent() == kube.KubeletUserAgent
	c.metadataOnly = strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadata")
	c.prefersProtobuf = strings.HasPrefix(r.Header.Get("Accept"), runtime.ContentTypeProtobuf)
	if c.manager = c.query.Get("fieldManager"); c.manager == "" {
		c.manager, _, _ = strings.Cut(r.UserAgent(), "/")
	}
	return c
}

func (c *call) flag(name string) bool {
	value := c.query.Get(name)
	return value == "true" || value == "1"
}

func verbOf(method string, named, watch bool) string {
	switch {
	case method == http.MethodGet && named:
		return verbGet
	case method == http.MethodGet && watch:
		return verbWatch
	case method == http.MethodGet:
		return verbList
	case method == http.MethodPost:
		return verbCreate
	case method == http.MethodPut:
		return verbUpdate
	case method == http.MethodDelete && !named:
		return verbDeleteCollection
	}
	return strings.ToLower(method)
}

func (c *call) readBody(r *http.Request) error {
	if r.Body == nil {
		return nil
	}
	var err error
	if c.Body, err = io.ReadAll(io.LimitReader(r.Body, maxBodyBytes+1)); err != nil {
		return apierrors.NewBadRequest("reading the request: " + err.Error())
	}
	if len(c.Body) > maxBodyBytes {
		return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("limit is %d", maxBodyBytes))
	}
	if c.Verb == verbDelete || c.Verb == verbDeleteCollection {
		// Clients put a delete's dry run in the body. A bad body is reported when it is served.
		if opts, err := c.deleteOptions(); err == nil && len(opts.DryRun) > 0 {
			c.DryRun, c.query["dryRun"] = true, opts.DryRun
		}
	}
	return nil
}

// route finds the call's kind and refuses what the server has no handler for.
func (s *Server) route(c *call) error {
	c.kind = s.kinds.find(c.groupVersion, c.Resource)
	switch {
	case c.kind == nil || !c.pathExists(s.release):
		return errNoSuchPath()
	case !c.verbFitsPath():
		return apierrors.NewMethodNotSupported(c.kind.resource(), c.Verb)
	case c.hasForeignBody():
		return errUnsupportedMedia("the fake server reads JSON, not %s: use the cluster's Config", c.contentType)
	case c.DryRun && c.query.Get("dryRun") != metav1.DryRunAll:
		return errInvalidOption(c, "dryRun", `the only supported value is "All"`)
	}
	return nil
}

func (c *call) lacksNamespace() bool { return !c.kind.ClusterScoped && c.Namespace == "" }

func (c *call) pathExists(rel kube.Release) bool {
	strayNamespace := c.kind.ClusterScoped && c.Namespace != ""
	if strayNamespace || (c.lacksNamespace() && c.Name != "") {
		return false
	}
	return c.Subresource == "" || slices.Contains(c.kind.subresources(rel), c.Subresource)
}

func (c *call) verbFitsPath() bool {
	switch {
	case !slices.Contains(verbsOf(c.Subresource), c.Verb):
		return false
	case c.lacksNamespace():
		return c.Verb == verbList || c.Verb == verbWatch
	case c.Verb == verbUpdate, c.Verb == verbPatch:
		return c.Name != ""
	case c.Verb == verbCreate:
		return c.Name == "" || c.Subresource != ""
	}
	return true
}

// hasForeignBody reports whether the request carries an object that is not in JSON.
func (c *call) hasForeignBody() bool {
	return len(c.Body) > 0 && c.Verb != verbPatch && c.contentType != "" && c.contentType != runtime.ContentTypeJSON
}
