package kube

import (
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Group is the Kubernetes group of the functions' access entries. It also names the ClusterRole and its binding.
const Group = "fleetwright"

// Binding says whether the role may bind pods.
type Binding bool

// Without the right to bind, all pods are left to kube-scheduler.
const (
	WithBinding    Binding = true
	WithoutBinding Binding = false
)

// ClusterRole returns all that the functions may do in a cluster.
func ClusterRole(binding Binding) *rbacv1.ClusterRole {
	rule := func(group string, verbs []string, resources ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{group}, Verbs: verbs, Resources: resources}
	}
	read, create := []string{"list", "watch"}, []string{"create"}
	role := &rbacv1.ClusterRole{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole"},
		ObjectMeta: metav1.ObjectMeta{Name: Group},
		Rules: []rbacv1.PolicyRule{
			rule("", []string{"get", "list", "watch"}, "pods", "nodes", "namespaces", "persistentvolumes", "persistentvolumeclaims"),
			rule("", read, "limitranges"),
			rule("apps", read, "daemonsets", "deployments", "replicasets", "statefulsets"),
			rule("node.k8s.io", read, "runtimeclasses"),
			rule("policy", read, "poddisruptionbudgets"),
			rule("storage.k8s.io", read, "storageclasses", "csinodes", "volumeattachments"),
			rule("", []string{"patch", "delete"}, "nodes"),
			rule("", []string{"delete"}, "pods"),
			rule("", []string{"patch"}, "pods"), // PatchPolicy confines it
			rule("", create, "pods/eviction", "events"),
		},
	}
	if binding == WithBinding {
		role.Rules = append(role.Rules, rule("", create, "pods/binding"))
	}
	return role
}

// ClusterRoleBinding gives the ClusterRole to the Group.
func ClusterRoleBinding() *rbacv1.ClusterRoleBinding {
	return &rbacv1.ClusterRoleBinding{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRoleBinding"},
		ObjectMeta: metav1.ObjectMeta{Name: Group},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: Group},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: Group}},
	}
}

// Advice names the way out of an error in reading the cluster.
func Advice(err error) string {
	switch {
	case apierrors.IsUnauthorized(err):
		return "check that the cluster's authentication mode includes API, and that it has the stack's access entries"
	case apierrors.IsForbidden(err):
		return "run: fleetwright cluster-role | kubectl apply -f -"
	default:
		return "it is tried again; if the endpoint is private or restricted, deploy with the context keys subnets and securityGroups"
	}
}
