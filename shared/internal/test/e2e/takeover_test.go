package e2e

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/test/incumbent"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

func TestTakeoverIsNothingUntilItIsRun(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		w.underKarpenter(1)
		w.scale("web", 2)
		w.Advance(20 * time.Minute)
		for _, call := range w.Calls("", "") {
			if strings.Contains(call.Path, "karpenter") || strings.Contains(call.Path, "leases") {
				t.Fatalf("%s called %s", call.Caller, call.Path)
			}
		}
		want(t, "the version of the takeover's record", w.config().Takeover().Version, 0)
		w.wantMachines(0, 0)
	})
}

func TestTakeoverAndHandbackReplaceNoMachine(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		const machines = 40
		w.underKarpenter(machines, "limits: {cpu: 82}")
		launched, before := w.nodeClaims()[0].CreationTimestamp, w.population()
		w.takeOver()
		w.Advance(12 * time.Minute)
		w.wantServing(machines)
		want(t, "the machines and pods", w.population(), before)
		want(t, "the price", w.hourlyPrice(), api.Price(machines*w.live()[0].HourlyPrice))
		want(t, "a machine's launch", w.claims()[0].Metadata.CreationTimestamp.Equal(launched.Time), true)
		want(t, "the pool's CPU", w.object(karpenter.NodePools, "default").Status.Resources["cpu"], "80")

		w.scale("web", machines+2) // the limit leaves room for one
		w.Advance(boot)
		w.wantServing(machines + 1)
		w.scale("web", machines+1)
		w.Advance(time.Minute)
		before = w.population()
		for range 2 {
			w.handBack()
			w.Advance(12 * time.Minute)
			w.wantHandedBack()
			w.takeOver()
			w.Advance(time.Minute)
			w.wantServing(machines + 1)
		}
		want(t, "the machines and pods", w.population(), before)
	})
}

func TestTakeoverKeepsANodeThatAlreadyHadNoRoomForADaemonSet(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		w.underKarpenter(1)
		w.deploy(daemon("logs", "1"))
		before := w.population()
		w.takeOver()
		w.Advance(boot)
		want(t, "the machines and pods", w.population(), before)

		w.Cluster.Delete(w.podsOf("logs")[0]) // as the DaemonSet's next release does
		w.Advance(2 * boot)
		want(t, "the DaemonSet's ready pods", w.readyPods("logs"), 1)
		w.wantAtRest()
	})
}

func TestTakeoverWaitsForKarpenterToStop(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		w.underKarpenter(1)
		w.scale("web", 2)
		// Karpenter launches for the pending pod ten seconds after it has lost the Lease.
		go func() {
			for w.karpenterLeads() {
				time.Sleep(2 * time.Second)
			}
			time.Sleep(10 * time.Second)
			if _, _, err := w.karpenter().Launch(t.Context(), "default"); err != nil {
				t.Error(err)
			}
		}()
		w.takeOver()
		w.Advance(boot)
		w.wantServing(2)
		w.wantMachines(2, 2)
		w.wantAtRest()
	})
}

func TestTakeoverKeepsKarpentersDriftAndAge(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		names := w.underKarpenter(4, `disruption: {consolidateAfter: Never, budgets: [{nodes: "0", reasons: [Drifted]}]}`)
		w.patch(karpenter.NodeClaims.PathOf(names[0]), `metadata: {annotations: {karpenter.sh/nodepool-hash: "222"}}`)
		w.patch(karpenter.NodeClaims.PathOf(names[1])+"/status", "status: {conditions: ["+incumbent.Condition("Drifted", "SecurityGroupDrift")+"]}")
		w.patch(karpenter.NodeClaims.PathOf(names[2]), "spec: {expireAfter: 10m}")
		w.takeOver()
		drift := func() (reasons []string) {
			for _, name := range names {
				if o := w.object(karpenter.NodeClaims, name); o == nil {
					reasons = append(reasons, "gone")
				} else if c := o.Status.Conditions.Get(api.Drifted); c.Status == api.True {
					reasons = append(reasons, c.Reason)
				} else {
					reasons = append(reasons, "none")
				}
			}
			return reasons
		}
		w.Advance(time.Minute)
		want(t, "the drift", fmt.Sprint(drift()), "[NodePoolDrifted SecurityGroupDrift none none]")
		w.Advance(9 * time.Minute) // less than its expireAfter since the takeover
		want(t, "the drift", fmt.Sprint(drift()), "[NodePoolDrifted SecurityGroupDrift gone none]")
		w.patch(karpenter.NodePools.PathOf("default"), "spec: {disruption: {budgets: [{nodes: 100%}]}}")
		w.Advance(2 * boot)
		want(t, "the drift", fmt.Sprint(drift()), "[gone gone gone none]")
		w.wantAtRest()
	})
}

const karpenterWithoutElection = `{apiVersion: v1, kind: Pod, metadata: {name: karpenter-0, namespace: kube-system, labels: {app.kubernetes.io/name: karpenter}},
  spec: {containers: [{name: controller, image: karpenter, env: [{name: DISABLE_LEADER_ELECTION, value: "true"}]}]}}`

func TestTakeoverRefusesAndLeavesKarpenterLeading(t *testing.T) {
	for because, prepare := range map[string]func(w world, claim string){
		"leader election turned off": func(w world, _ string) { w.kubectl(karpenterWithoutElection) },
		"lacks the CRD":              func(w world, _ string) { w.kubectlDelete(karpenter.CRDsPath + "/" + karpenter.NodeClaims.CRD()) },
		"spec.weight":                func(w world, _ string) { w.patch(karpenter.NodePools.PathOf("default"), "spec: {weight: 500}") },
		"they differ":                func(w world, _ string) { w.apply(pool("limits: {cpu: 4}")) },
		"has been deleted":           func(w world, _ string) { w.kubectlDelete(karpenter.NodePools.PathOf("default")) },
		"EC2NodeClass/default is not ready": func(w world, _ string) {
			w.patch(karpenter.NodeClasses.PathOf("default"), "spec: {subnetSelectorTerms: [{id: subnet-0}]}")
		},
		"would be replaced": func(w world, claim string) {
			w.patch(karpenter.NodeClaims.PathOf(claim)+"/status", "status: {imageID: ami-0ld}")
		},
		"lacks the tags": func(w world, claim string) {
			w.patch(karpenter.NodeClaims.PathOf(claim)+"/status", "status: {providerID: aws:///a/"+must(w.Cloud.EC2.LaunchForeign(ec2sim.Foreign{}))+"}")
		},
	} {
		t.Run(because, func(t *testing.T) {
			clusterScenario(t, func(t *testing.T, w world) {
				prepare(w, w.underKarpenter(1)[0])
				w.Settle()
				before := w.population()
				w.karpenterLeads()
				wantText(t, fmt.Sprint(w.tryTakeover()), because)
				w.Advance(time.Minute)
				lease := must(kube.Get[coordinationv1.Lease](t.Context(), w.Cluster.Client(), kube.LeasePath("kube-system")))
				want(t, "the holder", karpenter.HolderOf(lease), incumbent.Identity)
				want(t, "the machines and pods", w.population(), before)
				want(t, "the pools from the cluster", len(w.config().ClusterPools())+len(w.config().AllClasses())+len(w.profiles()), 0)
				w.wantMachines(0, 0)
			})
		})
	}
}

func TestTakeoverLeavesAClusterThatAnotherDeploymentServes(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		w.underKarpenter(1)
		w.patch(kube.LeasePath("kube-system"), "spec: {holderIdentity: fleetwright/us-east-1/other, leaseDurationSeconds: 900}")
		before := w.Cluster.Version()
		wantText(t, fmt.Sprint(w.tryTakeover()), "fleetwright/us-east-1/other serves")
		want(t, "the cluster's version", w.Cluster.Version(), before)
	})
}

func TestTakeoverGivesUpIfItMayNotTagTheMachines(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		w.underKarpenter(2)
		w.on("CreateTags", func(awssim.Call, func() *http.Response) (*http.Response, error) { return nil, fmt.Errorf("denied") })
		wantText(t, fmt.Sprint(w.tryTakeover()), "tagging the machines")
		w.Advance(time.Minute)
		w.wantHandedBack()
	})
}

// Each of the mirror's writes is followed once by the worker's death, and another time preceded by it.
func TestTakeoverAndHandbackSurviveACrashAtEachWrite(t *testing.T) {
	for _, served := range []bool{true, false} {
		t.Run(fmt.Sprint("served ", served), func(t *testing.T) {
			clusterScenario(t, func(t *testing.T, w world) {
				w.underKarpenter(2)
				before, crashed := w.population(), true
				for nth := 1; crashed; nth++ {
					writes := 0
					crashed = false
					w.Intercept = func(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
						verb, _, _ := strings.Cut(call.Action, " ")
						isWrite := slices.Contains([]string{"patch", "create", "CreateTags", "DeleteTags"}, verb) || verb != "BatchGetItem" && strings.Contains(string(call.Body), `"takeover"`)
						if call.Caller != "pods" || !isWrite {
							return serve(), nil
						}
						if writes++; writes != nth {
							return serve(), nil
						}
						if crashed = true; served {
							serve().Body.Close()
						}
						return nil, testenv.ErrCrash
					}
					w.takeOver()
					w.Advance(2 * time.Minute)
					w.wantServing(2)
					w.handBack()
					w.Advance(time.Minute)
					w.wantHandedBack()
					if w.population() != before {
						t.Fatalf("a crash at write %d changed the machines or pods", nth)
					}
				}
			})
		})
	}
}

func TestTakeoverEndsWhenKarpenterHasTakenTheLeaseBack(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		w.underKarpenter(2)
		w.takeOver()
		w.scale("web", 3)
		w.Advance(boot)
		w.wantServing(3)

		time.Sleep(14 * time.Minute) // no worker runs
		want(t, "whether Karpenter leads", w.karpenterLeads(), false)
		time.Sleep(2 * time.Minute)
		want(t, "whether Karpenter leads", w.karpenterLeads(), true)
		w.scale("web", 4)
		w.Cloud.Tick()
		before := w.population()
		w.Advance(20 * time.Minute) // long enough for Karpenter's own lead to lapse
		w.wantHandedBack()
		want(t, "the machines and pods", w.population(), before)
		wantText(t, w.config().Takeover().Cause, "lost to", incumbent.Identity)
	})
}

func TestTakeoverOutlastsAnUnreachableCluster(t *testing.T) {
	clusterScenario(t, func(_ *testing.T, w world) {
		w.underKarpenter(1)
		w.takeOver()
		w.Cluster.SetDown(true)
		w.Advance(20 * time.Minute)
		w.Cluster.SetDown(false)
		w.scale("web", 2)
		w.Advance(2 * boot)
		w.wantServing(2)
	})
}

func TestHandbackUndoesAMoveAndLendsOurProfile(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		w.kubectl(clusterPool(), app("web", 1, "1"))
		w.takeOver()
		w.Advance(boot)
		first, pod := w.live()[0], w.podsOf("web")[0].Name
		want(t, "the profile that Karpenter would launch with", w.object(karpenter.NodeClasses, "default").Status.InstanceProfile, "")
		w.patch(karpenter.NodePools.PathOf("default"), "spec: {template: {metadata: {labels: {team: new}}}}")
		for len(w.launched()) == 1 {
			w.RunUntil(time.Now().Add(time.Second))
		}
		w.handBack()
		w.Advance(30 * time.Minute)
		w.wantHandedBack()
		want(t, "the pod", w.podsOf("web")[0].Name, pod)
		want(t, "the profiles", fmt.Sprint(w.profiles()), "["+path.Base(first.Profile)+"]")

		w.Cloud.EC2.Terminate(first.ID)
		w.Advance(25 * time.Minute)
		want(t, "the number of profiles", len(w.profiles()), 0)
	})
}

func TestHandbackRemovesOurDeletionCosts(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		w.underKarpenter(2, "disruption: {consolidationPolicy: WhenEmpty, consolidateAfter: 0s}")
		w.takeOver()
		w.Advance(boot)
		want(t, "the pods with no cost", w.deletionCosts()[""], 0)
		w.handBack()
		w.Advance(boot)
		want(t, "the pods with no cost", w.deletionCosts()[""], 2)
	})
}

func TestDestroyHandsBackFirst(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		w.underKarpenter(1)
		w.takeOver()
		w.scale("web", 2)
		w.Advance(boot)
		before := w.population()
		w.check(w.destroy("true", nil))
		w.wantHandedBack()
		want(t, "the machines and pods", w.population(), before)
		want(t, "the profiles that are kept for a machine", len(w.profiles()), 1)
	})
}

func TestTakeoverMovesAppliedPoolsWithTheirMachines(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(neverMoved))
		w.deploy(app("web", 3, "1"), clusterPool(".expireAfter: 720h", "disruption: {consolidateAfter: Never, consolidationPolicy: WhenEmptyOrUnderutilized, budgets: [{nodes: 10%}]}"))
		machines, before := len(w.live()), w.population()
		w.takeOver()
		w.Advance(10 * time.Minute)
		w.wantServing(machines)
		want(t, "the machines and pods", w.population(), before)
		want(t, "the claim's expiry", w.nodeClaims()[0].Spec.ExpireAfter, api.Never)

		w.apply(pool("limits: {cpu: 1}"), deletion(api.KindNodePool, "default"))
		rejections := details[api.Rejection](w, api.MessageRejected)
		want(t, "the number of rejections", len(rejections), 2)
		wantText(t, fmt.Sprint(rejections), "kubectl apply", "kubectl delete nodepool default")
	})
}

func TestANodeClaimThatHasLongBeenInLineIsStillRepaired(t *testing.T) {
	clusterScenario(t, func(t *testing.T, w world) {
		name := w.underKarpenter(1)[0]
		w.takeOver()
		w.Advance(5 * time.Minute)
		w.patch(karpenter.NodeClaims.PathOf(name), "metadata: {finalizers: null}")
		w.Advance(time.Minute)
		want(t, "the finalizers", strings.Join(w.nodeClaims()[0].Finalizers, " "), karpenter.Finalizer)
	})
}
