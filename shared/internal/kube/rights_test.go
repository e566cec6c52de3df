package kube_test

import (
	"errors"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
)

func TestAMissingRightIsToldFromAPolicysRefusal(t *testing.T) {
	for message, want := range map[string]bool{
		`User "pods" cannot create resource "pods/binding" in API group "" in the namespace "default"`:  true,
		`ValidatingAdmissionPolicy 'zones' with binding 'zones' denied request: not here`:               false,
		`admission webhook "guard" denied the request: this team cannot create resource "pods/binding"`: false,
	} {
		err := apierrors.NewForbidden(schema.GroupResource{Resource: "pods"}, "web", errors.New(message))
		if got := kube.LacksRight(err); got != want || !kube.IsRefused(err) {
			t.Errorf("%s: it is taken for a missing right: %t", message, got)
		}
	}
}

func TestOnlyTheRightsThatRefinePlansAndMovesAreOptional(t *testing.T) {
	optional := slices.DeleteFunc(kube.Lacking(nil, kube.WithBinding), func(action string) bool { return !kube.IsOptional(action) })
	slices.Sort(optional)
	want := []string{
		"list deployments", "list limitranges", "list replicasets", "list runtimeclasses", "list statefulsets", "patch pods",
		"watch deployments", "watch limitranges", "watch replicasets", "watch runtimeclasses", "watch statefulsets",
	}
	if !slices.Equal(optional, want) {
		t.Errorf("got %q", optional)
	}
}
