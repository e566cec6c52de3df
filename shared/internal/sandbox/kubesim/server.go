package kubesim

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// maxBodyBytes is the real server's limit.
const maxBodyBytes = 3 << 20

// ServeHTTP serves the Kubernetes API. It reads JSON, and answers in JSON or protobuf.
func (c *Cluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	mediaType := runtime.ContentTypeJSON
	if strings.HasPrefix(r.Header.Get("Accept"), runtime.ContentTypeProtobuf) {
		mediaType = runtime.ContentTypeProtobuf
	}
	format, _ := runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), mediaType)
	q, err := parse(r)
	if err == nil {
		err = c.authorize(q, r.Header)
	}
	if err == nil && q.verb == "watch" {
		c.serveWatch(w, r, q, format)
		return
	}
	var answer runtime.Object
	if err == nil {
		answer, err = c.serve(r, q)
	}
	w.Header().Set("Content-Type", mediaType)
	if err != nil {
		status := statusOf(err)
		w.WriteHeader(int(status.Code))
		answer = status
	} else if q.verb == "create" {
		w.WriteHeader(http.StatusCreated)
	}
	_ = encode(format, answer, w) // the caller has gone
}

// encode names the object's kind in a shallow copy, since others may be reading the stored one.
func encode(format runtime.SerializerInfo, o runtime.Object, w io.Writer) error {
	names, _, err := scheme.ObjectKinds(o)
	if err != nil {
		return err
	}
	copied := reflect.New(reflect.TypeOf(o).Elem())
	copied.Elem().Set(reflect.ValueOf(o).Elem())
	named := copied.Interface().(runtime.Object)
	named.GetObjectKind().SetGroupVersionKind(names[0])
	return format.Serializer.Encode(named, w)
}

func statusOf(err error) *metav1.Status {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		refusal = apierrors.NewBadRequest(err.Error())
	}
	return &refusal.ErrStatus
}

func (c *Cluster) serve(r *http.Request, q *request) (runtime.Object, error) {
	body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, maxBodyBytes))
	if err != nil {
		return nil, err
	}
	defer c.lock()()
	switch {
	case q.verb == "list":
		return c.list(q, r.URL.Query())
	case q.action() == reviewAccess:
		return c.review(r.Header, body)
	case q.verb == "create" && q.name == "":
		o := q.kind.newObject()
		if err := json.Unmarshal(body, o); err != nil {
			return nil, err
		}
		o.SetNamespace(q.namespace)
		return o, c.create(o)
	}
	current, err := c.get(q.kind, q.namespace, q.name)
	if err != nil {
		return nil, err
	}
	success := &metav1.Status{Status: metav1.StatusSuccess, Code: http.StatusCreated}
	switch whole := q.subresource == "" || q.subresource == "status"; {
	case q.action() == "create pods/binding":
		return success, withBody(body, func(b *corev1.Binding) error { return c.bind(current.(*corev1.Pod), b) })
	case q.action() == "create pods/eviction":
		return success, withBody(body, func(e *policyv1.Eviction) error { return c.evict(current.(*corev1.Pod), e) })
	case whole && q.verb == "get":
		return current, nil
	case whole && q.verb == "update":
		return c.replace(q, current, body)
	case whole && q.verb == "patch" && r.Header.Get("Content-Type") == string(types.MergePatchType):
		text, _ := json.Marshal(current) // API objects always encode
		if body, err = jsonpatch.MergePatch(text, body); err != nil {
			return nil, err
		}
		return c.replace(q, current, body)
	case q.subresource == "" && q.verb == "delete":
		return current, withBody(body, func(options *metav1.DeleteOptions) error {
			err := checkPreconditions(current, options)
			if err == nil {
				c.delete(current, options.GracePeriodSeconds)
			}
			return err
		})
	}
	return nil, apierrors.NewMethodNotSupported(q.kind.resource, q.action())
}

func withBody[T any](body []byte, use func(*T) error) error {
	var value T
	if err := json.Unmarshal(body, &value); err != nil && len(body) > 0 {
		return err
	}
	return use(&value)
}

// replace writes an object's status, or all but its status, as the request's path says.
func (c *Cluster) replace(q *request, current Object, body []byte) (Object, error) {
	next := q.kind.newObject()
	if err := json.Unmarshal(body, next); err != nil {
		return nil, err
	}
	kept := "Status"
	if q.subresource == "status" {
		kept = "Spec"
	}
	if field := reflect.ValueOf(next).Elem().FieldByName(kept); field.IsValid() {
		field.Set(reflect.ValueOf(current).Elem().FieldByName(kept))
	}
	next.SetNamespace(q.namespace)
	next.SetName(q.name)
	return next, c.update(current, next)
}
