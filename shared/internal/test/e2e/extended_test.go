package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
)

// appWith is app with more requests, which are its limits too.
func appWith(name string, replicas int, amounts string) string {
	return strings.Replace(app(name, replicas, "10m"), "memory: 512Mi}", "memory: 16Mi, "+amounts+"}, limits: {"+amounts+"}", 1)
}

// wantNodeAsPlanned checks that the first machine's Node has an amount of a resource, and that its claim knew.
func (w world) wantNodeAsPlanned(name corev1.ResourceName, amount string) {
	w.T.Helper()
	reported := w.Cluster.Nodes()[0].Status.Allocatable[name]
	want(w.T, "the Node's "+string(name), reported.String(), amount)
	want(w.T, "the claim's "+string(name), w.claims()[0].Status.Allocatable[string(name)], api.Quantity(amount))
}

func TestPodsGetTheHugePagesThatBootDataSetsAside(t *testing.T) {
	for family, userData := range map[string]string{
		"al2023":       `"#!/bin/sh\necho 1024 > /proc/sys/vm/nr_hugepages"`,
		"bottlerocket": `"[settings.kernel.hugepages.static.2Mi]\ncount = '1024'"`,
	} {
		t.Run(family, func(t *testing.T) {
			podScenario(t, func(_ *testing.T, w world) {
				w.apply(class("amiSelectorTerms: [{alias: "+family+"@latest}]", "userData: "+userData), pool(oneType, neverMoved))
				w.deploy(appWith("db", 5, "hugepages-2Mi: 1Gi"))
				w.wantAtRest()
				w.wantMachines(3, 3)
				w.wantNodeAsPlanned("hugepages-2Mi", "2Gi")
				if reported := w.Cluster.Nodes()[0].Status.Allocatable.Memory(); reported.Value()>>30 != 4 {
					w.T.Errorf("%s of 8Gi is allocatable beside 2Gi of huge pages", reported)
				}
			})
		})
	}
}

func TestPodsWithTheirOwnSecurityGroupsGetMachines(t *testing.T) {
	podScenario(t, func(_ *testing.T, w world) {
		w.apply(pool(oneType, neverMoved))
		w.deploy(appWith("api", 10, "vpc.amazonaws.com/pod-eni: 1"))
		w.wantAtRest()
		w.wantMachines(2, 2)
		w.wantNodeAsPlanned("vpc.amazonaws.com/pod-eni", "9")
	})
}

func TestKubeletIsGivenThePodLimitOfTheClassesNetworking(t *testing.T) {
	for networking, limit := range map[string]string{"prefixDelegation: true": "110", "reservedENIs: 1": "20"} {
		t.Run(networking, func(t *testing.T) {
			podScenario(t, func(_ *testing.T, w world) {
				w.apply(class("podNetworking: {"+networking+"}"), pool(oneType, neverMoved))
				w.deploy(app("web", 1, "10m"))
				w.wantAtRest()
				w.wantNodeAsPlanned(corev1.ResourcePods, limit)
			})
		})
	}
}
