package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// PatchPods is the action that starts successors first and steers scale-downs, as Lacking names it.
const PatchPods = "patch pods"

// WithoutPatching takes PatchPods from the ClusterRole.
func WithoutPatching(role *rbacv1.ClusterRole) *rbacv1.ClusterRole {
	role.Rules = slices.DeleteFunc(role.Rules, func(r rbacv1.PolicyRule) bool {
		return slices.Contains(r.Verbs, "patch") && slices.Contains(r.Resources, "pods")
	})
	return role
}

// MayPatchPods asks the server whether we may patch pods, and read what a release depends on.
func (c *Client) MayPatchPods(ctx context.Context) (bool, error) {
	for _, right := range []authorizationv1.ResourceAttributes{
		{Verb: "patch", Resource: "pods"},
		{Verb: "list", Group: appsv1.GroupName, Resource: "deployments"},
		{Verb: "list", Group: appsv1.GroupName, Resource: "replicasets"},
	} {
		review := authorizationv1.SelfSubjectAccessReview{
			TypeMeta: metav1.TypeMeta{APIVersion: authorizationv1.SchemeGroupVersion.String(), Kind: "SelfSubjectAccessReview"},
			Spec:     authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &right},
		}
		body, _ := json.Marshal(review) // API objects always encode
		text, err := c.rest.Post().AbsPath("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews").Body(body).Timeout(CallTimeout).MaxRetries(0).
			SetHeader("Content-Type", runtime.ContentTypeJSON).SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
		if err == nil {
			err = json.Unmarshal(text, &review)
		}
		if err != nil {
			return false, fmt.Errorf("asking for the right to %s %s: %w", right.Verb, right.Resource, err)
		}
		if !review.Status.Allowed {
			return false, nil
		}
	}
	return true, nil
}

// PatchPolicy confines PatchPods, which RBAC alone cannot keep from changing an image, to one label and our annotations.
func PatchPolicy() *admissionv1.ValidatingAdmissionPolicy {
	unchanged := func(field, absent string) string {
		return fmt.Sprintf("object.metadata.?%[1]s.orValue(%[2]s) == oldObject.metadata.?%[1]s.orValue(%[2]s)", field, absent)
	}
	onlyChanges := func(field, allowed string) string {
		return fmt.Sprintf("[object, oldObject].all(pod, pod.metadata.?%[1]s.orValue({}).all(key, %[2]s || object.metadata.?%[1]s[?key] == oldObject.metadata.?%[1]s[?key]))",
			field, allowed)
	}
	pods := admissionv1.RuleWithOperations{
		Operations: []admissionv1.OperationType{admissionv1.Update},
		Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
	}
	return &admissionv1.ValidatingAdmissionPolicy{
		TypeMeta:   metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "ValidatingAdmissionPolicy"},
		ObjectMeta: metav1.ObjectMeta{Name: Group},
		Spec: admissionv1.ValidatingAdmissionPolicySpec{
			FailurePolicy:    new(admissionv1.Fail),
			MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: pods}}},
			MatchConditions:  []admissionv1.MatchCondition{{Name: "by-fleetwright", Expression: fmt.Sprintf("'%s' in request.userInfo.?groups.orValue([])", Group)}},
			Validations: []admissionv1.Validation{
				{Message: "Fleetwright may not change a pod's spec", Expression: "object.spec == oldObject.spec"},
				{
					Message:    "Fleetwright may not change a pod's owners, finalizers or generateName",
					Expression: unchanged("ownerReferences", "[]") + " && " + unchanged("finalizers", "[]") + " && " + unchanged("generateName", "''"),
				},
				{
					Message:    "Fleetwright may change no label of a pod but " + appsv1.DefaultDeploymentUniqueLabelKey,
					Expression: onlyChanges("labels", fmt.Sprintf("key == '%s'", appsv1.DefaultDeploymentUniqueLabelKey)),
				},
				{
					Message:    "Fleetwright may change no annotation of a pod but its own, and the deletion cost",
					Expression: onlyChanges("annotations", fmt.Sprintf("key.startsWith('fleetwright/') || key == '%s'", corev1.PodDeletionCost)),
				},
			},
		},
	}
}

// PatchPolicyBinding puts the PatchPolicy in force.
func PatchPolicyBinding() *admissionv1.ValidatingAdmissionPolicyBinding {
	return &admissionv1.ValidatingAdmissionPolicyBinding{
		TypeMeta:   metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "ValidatingAdmissionPolicyBinding"},
		ObjectMeta: metav1.ObjectMeta{Name: Group},
		Spec:       admissionv1.ValidatingAdmissionPolicyBindingSpec{PolicyName: Group, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny}},
	}
}
