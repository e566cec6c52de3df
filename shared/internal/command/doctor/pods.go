package doctor

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const applyRole = "run: fleetwright cluster-role | kubectl apply -f -"

// features lists what the deployment has that the checks of every function must cover. GitHub's check covers its own.
func (d *Doctor) features() []deployment.Feature {
	if d.stored != nil && d.stored.Catalog().Pods {
		return []deployment.Feature{deployment.Pods}
	}
	return nil
}

// podsCluster names the cluster to check, or is empty if there is none.
func (d *Doctor) podsCluster() string {
	if d.features() != nil {
		return d.deployment.Cluster
	}
	return d.Cluster
}

func (d *Doctor) checkPods(ctx context.Context) {
	if d.podsCluster() == "" {
		d.run(ctx, check{"pods", func(context.Context) Result {
			return outcome(Skip, "pods are off; --cluster checks a cluster for them")
		}})
		return
	}
	for _, c := range []check{{"access-entries", d.accessEntries}, {"cluster-role", d.clusterRole}, {"karpenter", d.karpenter}, {"pods", d.podsWorker}} {
		d.run(ctx, c)
	}
}

// inCluster makes a check as the caller, who may have no way into a cluster that the functions reach.
func (d *Doctor) inCluster(ctx context.Context, right string, check func(*kube.Client) (Result, error)) Result {
	var result Result
	client, err := kube.Connect(ctx, d.config, d.podsCluster(), d.ClusterTransport)
	if err == nil {
		result, err = check(client)
	}
	switch {
	case err == nil:
		return result
	case codeOf(err) == "ResourceNotFoundException":
		return outcome(Skip, "there is no cluster")
	case codeOf(err) != "":
		return unchecked("eks:DescribeCluster", err)
	case apierrors.IsUnauthorized(err), apierrors.IsForbidden(err):
		return outcome(Warn, "not checked: in the cluster, these credentials may not %s", right).fix("run it as an administrator of the cluster")
	}
	return outcome(Warn, "not checked: %v", err).fix("run it where kubectl reaches the cluster")
}

func (d *Doctor) clusterRole(ctx context.Context) Result {
	return d.inCluster(ctx, "read ClusterRoles and their bindings", func(client *kube.Client) (Result, error) {
		rules, err := client.GroupRules(ctx)
		switch lacking := kube.Lacking(rules, kube.WithoutBinding); {
		case len(rules) == 0:
			return outcome(Fail, "no ClusterRole is bound to group %s", kube.Group).fix(applyRole), err
		case slices.ContainsFunc(lacking, func(action string) bool { return !kube.IsOptional(action) }):
			return outcome(Fail, "group %s may not %s", kube.Group, some(lacking)).fix(applyRole), err
		case slices.Contains(lacking, kube.PatchPods):
			return outcome(Warn, "group %s may not %s, so a move evicts a pod before its successor is ready", kube.Group, some(lacking)).fix(applyRole), err
		case len(lacking) > 0:
			return outcome(Warn, "group %s may not %s, so a machine may be too small for its pods", kube.Group, some(lacking)).fix(applyRole), err
		case len(kube.Lacking(rules, kube.WithBinding)) > 0:
			return outcome(Warn, "group %s may not bind pods, so kube-scheduler may strand some and more machines launch", kube.Group).fix(applyRole), err
		}
		return outcome(OK, "group %s has every right that it needs", kube.Group), err
	})
}

// karpenter looks for another provisioner, which would launch machines for the same pending pods.
func (d *Doctor) karpenter(ctx context.Context) Result {
	var findings []Result
	// If this call fails, so does the same one in inCluster, which reports it.
	if cluster, err := d.account.Cluster(ctx, d.podsCluster()); err == nil && cluster.AutoMode {
		findings = append(findings, outcome(Warn, "EKS Auto Mode is on, and its Karpenter also launches machines for the pods that its pools admit").
			fix("turn it off, or taint its NodePools"))
	}
	found := d.inCluster(ctx, "list pods", func(client *kube.Client) (Result, error) {
		pods, err := client.Karpenters(ctx)
		if len(pods) == 0 {
			return outcome(OK, "no Karpenter runs in the cluster"), err
		}
		if d.stored != nil && d.stored.Takeover().Phase == state.Serving {
			return outcome(OK, "Karpenter stands by in namespace %s", pods[0].Namespace), err
		}
		// It is no failure, since the deployment launches nothing for pods while it has no pool for them.
		return outcome(Warn, "Karpenter runs in namespace %s, and may launch machines for the same pods", pods[0].Namespace).
			fix("run `fleetwright takeover`: see docs/guides/from-karpenter.md"), err
	})
	return worst(append(findings, found), found)
}

// podsWorker reports what the pods function itself finds, with its own role and from its own network.
func (d *Doctor) podsWorker(context.Context) Result {
	switch {
	case d.features() == nil:
		return outcome(Skip, "pods are off")
	case d.Cluster != "" && d.Cluster != d.deployment.Cluster:
		return outcome(Fail, "the deployment serves cluster %q, so %q was not checked", d.deployment.Cluster, d.Cluster).
			fix("leave out --cluster, or give another deployment's --name")
	case slices.Contains(d.failed, "workers"):
		return outcome(Skip, "the workers must run first")
	}
	status, log := d.stored.Cluster(), "read the log /aws/lambda/"+d.deployment.FunctionName("pods")
	switch age := time.Since(status.Seen); {
	case status.Problem.Code != "":
		return outcome(Fail, "%s", status.Problem.Message).fix("%s", log)
	case status.Seen.IsZero() && time.Since(d.stored.Catalog().Updated) <= StaleSweep:
		return outcome(Warn, "the pods function has not read the cluster yet").fix("run this again in a minute")
	case age > StaleSweep:
		return outcome(Fail, "the pods function has not read the cluster for over %s", duration.HumanDuration(StaleSweep)).fix("%s", log)
	case status.OverLimit:
		return outcome(Warn, "%s", state.OverLimitWarning).fix("move workloads to another cluster")
	default:
		return outcome(OK, "the pods function read the cluster %s ago", duration.HumanDuration(max(age, 0)))
	}
}
