package apiserver

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/podupdate/podupdate/fake/internal/podrules"
	"github.com/podupdate/podupdate/fake/internal/stored"
)

func (s *Server) post(c *call) (response, error) {
	doc, err := stored.Parse(c.Body)
	if err != nil {
		return response{}, c.undecodable(err)
	}
	// Ownership is worked out from the object's history when it is first applied to.
	delete(doc.Child("metadata"), "managedFields")
	return s.create(c, doc)
}

func (s *Server) create(c *call, doc stored.Document) (response, error) {
	if c.kind.Status && c.kind.Kind != "Node" {
		doc = doc.With("status", nil)
	}
	next, err := c.readObject(doc, nil)
	if err != nil {
		return response{}, err
	}
	if next.Meta.ResourceVersion != "" {
		return response{}, errors.New("resourceVersion should not be set on objects to be created")
	}
	serial := s.serial.Add(1)
	if c.kind.isPod() {
		err = s.preparePodCreate(c, next, serial)
	} else {
		prepareOtherCreate(c, next)
	}
	if err != nil {
		return response{}, err
	}
	m := &next.Meta
	if m.Name == "" && m.GenerateName != "" {
		m.Name = m.GenerateName[:min(len(m.GenerateName), 58)] + nameSuffix(serial)
	}
	c.Name = m.Name
	m.UID = types.UID(fmt.Sprintf("00000000-0000-4000-8000-%012d", serial))
	m.CreationTimestamp, m.DeletionTimestamp, m.DeletionGracePeriodSeconds = s.now(), nil, nil

	nameRule := validation.NameIsDNSSubdomain
	problems := validation.ValidateObjectMeta(m, !c.kind.ClusterScoped, nameRule, field.NewPath("metadata"))
	if c.kind.isPod() {
		problems = append(problems, podrules.ValidateSpec(s.release, &next.Object)...)
	}
	if err := c.invalid(problems); err != nil {
		return response{}, err
	}
	if s.store.get(c.key()) != nil {
		if c.Verb == verbPatch {
			return response{}, errOvertaken
		}
		return response{}, apierrors.NewAlreadyExists(c.kind.resource(), c.Name)
	}
	if err := next.SyncMetadata(); err != nil {
		return response{}, err
	}
	return s.commit(c, http.StatusCreated, nil, next, false)
}

// nameSuffix spells a number in the five characters that generated names end with.
func nameSuffix(serial uint64) string {
	const alphabet = "bcdfghjklmnpqrstvwxz2456789"
	var suffix strings.Builder
	for range 5 {
		suffix.WriteByte(alphabet[serial%uint64(len(alphabet))])
		serial /= uint64(len(alphabet))
	}
	return suffix.String()
}

// readObject checks that doc is the object that the URL names, and decodes its metadata.
func (c *call) readObject(doc stored.Document, old *object) (*object, error) {
	for _, part := range [][2]string{{"apiVersion", c.groupVersion.String()}, {"kind", c.kind.Kind}} {
		key, want := part[0], part[1]
		if got, _ := doc[key].(string); got == "" {
			doc = doc.With(key, want)
		} else if got != want {
			return nil, apierrors.NewBadRequest(fmt.Sprintf("the %s in the data (%s) does not match the expected one (%s)", key, got, want))
		}
	}
	if err := c.requireObject(doc, "metadata"); err != nil {
		return nil, err
	}
	o := &object{Object: stored.Object{Doc: doc}}
	if old != nil && stored.Same(doc.Child("metadata"), old.Doc.Child("metadata")) {
		o.Meta = old.Meta
		return o, nil
	}
	m, err := stored.Decode[metav1.ObjectMeta](doc.Child("metadata"))
	if err != nil {
		return nil, c.undecodable(err)
	}
	if m.Namespace != "" && m.Namespace != c.Namespace && !c.kind.ClusterScoped {
		return nil, apierrors.NewBadRequest("the namespace of the provided object does not match the namespace sent on the request")
	}
	if c.Verb != verbCreate && m.Name != c.Name {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the name of the object (%s) does not match the name on the URL (%s)", m.Name, c.Name))
	}
	o.Meta = *m
	o.Meta.Namespace = c.Namespace
	return o, nil
}

func (c *call) requireObject(doc stored.Document, key string) error {
	if doc[key] != nil && doc.Child(key) == nil {
		return c.undecodable(fmt.Errorf("%s is not an object", key))
	}
	return nil
}

// commit stores a write that has passed validation, unless it is a dry run.
func (s *Server) commit(c *call, code int, old, next *object, deleted bool) (response, error) {
	if c.DryRun {
		return c.respond(code, encodingsOf(next))
	}
	if err := s.store.swap(c, old, next, deleted); err != nil {
		return response{}, err
	}
	if err := s.afterWrite(c, old, next, deleted); err != nil {
		return response{}, err
	}
	return c.respond(code, next.revision.encodings)
}
