package testenv_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

func TestSettlingMovesTheClusterOn(t *testing.T) {
	testenv.Run(t, func(w *testenv.World) {
		if err := w.Cluster.Apply("{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2}}"); err != nil {
			w.T.Fatal(err)
		}
		w.Settle()
		if pods := w.Cluster.Pods(); len(pods) != 2 || pods[0].Status.Conditions[0].Reason != corev1.PodReasonUnschedulable {
			w.T.Errorf("the pods are %v", pods)
		}
	}, testenv.WithPods())
}
