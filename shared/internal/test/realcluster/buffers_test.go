package realcluster_test

import (
	"errors"
	"fmt"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
)

// keepsABuffer follows a buffer that fits in the spare room, as its template comes and changes.
func (w takeoverWorld) keepsABuffer() {
	w.Helper()
	const path = "/apis/autoscaling.x-k8s.io/v1beta1/namespaces/default/capacitybuffers/spare"
	until := func(replicas int, reasons string) {
		w.Helper()
		began := time.Now()
		w.until(func(*state) error {
			b, err := kube.Get[karpenter.CapacityBuffer](w.Context(), w.Client, path)
			if b == nil {
				return errors.Join(err, errors.New("the buffer is missing"))
			}
			got := b.Status.Conditions.Get(karpenter.ReadyForProvisioning).Reason + " " + b.Status.Conditions.Get(karpenter.Provisioning).Reason
			if got != reasons || replicas > 0 && *b.Status.Replicas != replicas {
				return fmt.Errorf("the buffer's status is %+v, want %d replicas and %s", b.Status, replicas, reasons)
			}
			return nil
		})
		w.Logf("the buffer was %s after %s", reasons, time.Since(began).Round(time.Millisecond))
	}
	w.create(`{apiVersion: autoscaling.x-k8s.io/v1beta1, kind: CapacityBuffer, metadata: {name: spare, namespace: default},
spec: {podTemplateRef: {name: spare}, limits: {cpu: 40m, memory: 8589934592}}}`)
	until(0, "PodTemplateNotFound NotReadyForProvisioning")
	w.create(`{apiVersion: v1, kind: PodTemplate, metadata: {name: spare, namespace: default},
template: {spec: {containers: [{name: app, image: app, resources: {requests: {cpu: 10m}}}]}}}`)
	until(4, "Resolved FitsExistingCapacity")
	w.patch("/api/v1/namespaces/default/podtemplates/spare", "template: {spec: {containers: [{name: app, image: app, resources: {requests: {cpu: 20m}}}]}}")
	until(2, "Resolved FitsExistingCapacity")
	w.delete(path)
}
