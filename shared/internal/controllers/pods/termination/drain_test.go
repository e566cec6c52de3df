package termination

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/internal/decide/drain"
)

func TestWhatARefusedEvictionIsBlamedOn(t *testing.T) {
	budget := apierrors.NewTooManyRequests("Cannot evict pod", 0)
	budget.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause}}
	for name, row := range map[string]struct {
		answer error
		want   string
	}{
		"an eviction":                 {nil, ""},
		"a budget":                    {budget, "pod shop/web is held by its PodDisruptionBudget"},
		"the API server's throttling": {apierrors.NewTooManyRequests("Too many requests", 1), ""},
		"a webhook that says to wait": {apierrors.NewTooManyRequests("the operator moves it", 0), "pod shop/web cannot be evicted: the operator moves it"},
		"a broken connection":         {errors.New("EOF"), ""},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}
		if got := refusalIn(row.answer, pod, drain.Refusal{}); got.Message != row.want {
			t.Errorf("%s: got %q, want %q", name, got.Message, row.want)
		}
	}
}
