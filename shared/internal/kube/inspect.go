package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	rbacvalidation "k8s.io/component-helpers/auth/rbac/validation"
)

const rbacPath = "/apis/rbac.authorization.k8s.io/v1/"

// GroupRules returns what the cluster's ClusterRoleBindings let the Group do, whatever they and their roles are named.
func (c *Client) GroupRules(ctx context.Context) (rules []rbacv1.PolicyRule, _ error) {
	var bindings rbacv1.ClusterRoleBindingList
	if err := c.readJSON(ctx, rbacPath+"clusterrolebindings", &bindings); err != nil {
		return nil, err
	}
	for _, binding := range bindings.Items {
		if !slices.ContainsFunc(binding.Subjects, func(s rbacv1.Subject) bool { return s.Kind == rbacv1.GroupKind && s.Name == Group }) {
			continue
		}
		var role rbacv1.ClusterRole
		if err := c.readJSON(ctx, rbacPath+"clusterroles/"+binding.RoleRef.Name, &role); err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		rules = append(rules, role.Rules...)
	}
	return rules, nil
}

// readJSON is for the types that the client's scheme lacks.
func (c *Client) readJSON(ctx context.Context, at string, into any) error {
	text, err := c.rest.Get().AbsPath(at).SetHeader("Accept", runtime.ContentTypeJSON).Timeout(CallTimeout).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(text, into)
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", at, err)
	}
	return nil
}

// Lacking lists what the ClusterRole allows and rules do not, each as a verb and a resource.
func Lacking(rules []rbacv1.PolicyRule, binding Binding) (actions []string) {
	_, uncovered := rbacvalidation.Covers(rules, ClusterRole(binding).Rules)
	for _, rule := range uncovered { // each has one verb and one resource
		actions = append(actions, rule.Verbs[0]+" "+rule.Resources[0])
	}
	return actions
}

// IsOptional reports whether pods are served without an action that Lacking has named, though less well.
func IsOptional(action string) bool {
	return action == PatchPods || slices.ContainsFunc(optional, func(r Resource) bool { return strings.HasSuffix(action, " "+path.Base(string(r))) })
}

// Karpenters lists the running pods that have the label of Karpenter's Helm chart.
func (c *Client) Karpenters(ctx context.Context) ([]corev1.Pod, error) {
	var pods corev1.PodList
	request := c.get(Pods, "status.phase=Running").Param("labelSelector", "app.kubernetes.io/name=karpenter")
	if err := request.Timeout(pageTimeout).Do(ctx).Into(&pods); err != nil {
		return nil, fmt.Errorf("listing %s: %w", Pods, err)
	}
	return pods.Items, nil
}
