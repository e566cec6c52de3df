package kubesim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	rbacvalidation "k8s.io/component-helpers/auth/rbac/validation"
)

// request is a call in the API's terms.
type request struct {
	verb                         string
	kind                         *kind
	namespace, name, subresource string
	fields                       fields.Selector
	labels                       labels.Selector
}

var verbs = map[string]string{
	http.MethodGet: "get", http.MethodPost: "create", http.MethodPut: "update", http.MethodPatch: "patch", http.MethodDelete: "delete",
}

func parse(r *http.Request) (*request, error) {
	q := &request{verb: verbs[r.Method]}
	for _, k := range kinds {
		if q.locate(k, r.URL.Path) {
			break
		}
	}
	if q.kind == nil {
		return nil, apierrors.NewGenericServerResponse(http.StatusNotFound, r.Method, schema.GroupResource{}, "", "", 0, false)
	}
	query := r.URL.Query()
	if q.verb == "get" && q.name == "" {
		q.verb = "list"
		if watch := query.Get("watch"); watch == "true" || watch == "1" {
			q.verb = "watch"
		}
	}
	var badFields, badLabels error
	q.fields, badFields = fields.ParseSelector(query.Get("fieldSelector"))
	q.labels, badLabels = labels.Parse(query.Get("labelSelector"))
	if err := cmp.Or(badFields, badLabels); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	for _, term := range q.fields.Requirements() {
		if !fieldsOf(q.kind.newObject()).Has(term.Field) {
			return nil, apierrors.NewBadRequest("field label not supported: " + term.Field)
		}
	}
	return q, nil
}

// locate reads a path, if it is of that kind.
func (q *request) locate(k *kind, urlPath string) bool {
	prefix := "/apis/" + k.GroupVersion().String() + "/"
	if k.Group == "" {
		prefix = "/api/v1/"
	}
	rest, ok := strings.CutPrefix(urlPath, prefix)
	parts, namespace := strings.Split(rest, "/"), ""
	if k.scope == namespaced && len(parts) > 2 && parts[0] == "namespaces" {
		namespace, parts = parts[1], parts[2:]
	}
	if !ok || parts[0] != k.resource.Resource || len(parts) > 3 {
		return false
	}
	parts = append(parts, "", "")
	q.kind, q.namespace, q.name, q.subresource = k, namespace, parts[1], parts[2]
	return true
}

func (q *request) resource() string { return path.Join(q.kind.resource.Resource, q.subresource) }

// action is a verb and a resource as a ClusterRole has them, such as "create pods/eviction".
func (q *request) action() string { return q.verb + " " + q.resource() }

func (q *request) selects(o Object) bool {
	return o != nil && (q.namespace == "" || o.GetNamespace() == q.namespace) &&
		q.labels.Matches(labels.Set(o.GetLabels())) && (q.fields.Empty() || q.fields.Matches(fieldsOf(o)))
}

// authorize holds an impersonated user to the ClusterRoles of its groups. Any other caller is an administrator.
func (c *Cluster) authorize(q *request, header http.Header) error {
	defer c.lock()()
	if q.action() == reviewAccess || c.allows(header, q.verb, q.kind.Group, q.resource(), q.name) {
		return nil
	}
	user := header.Get(authenticationv1.ImpersonateUserHeader)
	return apierrors.NewForbidden(q.kind.resource, q.name, fmt.Errorf("user %q cannot %s resource %q in API group %q", user, q.verb, q.resource(), q.kind.Group))
}

// reviewAccess is open to every user.
const reviewAccess = "create selfsubjectaccessreviews"

func (c *Cluster) review(header http.Header, body []byte) (runtime.Object, error) {
	review := &authorizationv1.SelfSubjectAccessReview{}
	if err := json.Unmarshal(body, review); err != nil {
		return nil, err
	}
	asked := cmp.Or(review.Spec.ResourceAttributes, &authorizationv1.ResourceAttributes{})
	review.Status.Allowed = c.allows(header, asked.Verb, asked.Group, path.Join(asked.Resource, asked.Subresource), asked.Name)
	return review, nil
}

func (c *Cluster) allows(header http.Header, verb, group, resource, name string) bool {
	groups := header.Values(authenticationv1.ImpersonateGroupHeader)
	if header.Get(authenticationv1.ImpersonateUserHeader) == "" || slices.Contains(groups, "system:masters") {
		return true
	}
	var rules []rbacv1.PolicyRule
	for _, binding := range all[*rbacv1.ClusterRoleBinding](c) {
		bound := slices.ContainsFunc(binding.Subjects, func(s rbacv1.Subject) bool { return s.Kind == rbacv1.GroupKind && slices.Contains(groups, s.Name) })
		if role := find[*rbacv1.ClusterRole](c, "", binding.RoleRef.Name); bound && role != nil {
			rules = append(rules, role.Rules...)
		}
	}
	wanted := rbacv1.PolicyRule{Verbs: []string{verb}, APIGroups: []string{group}, Resources: []string{resource}}
	if name != "" {
		wanted.ResourceNames = []string{name}
	}
	covered, _ := rbacvalidation.Covers(rules, []rbacv1.PolicyRule{wanted})
	return covered
}
