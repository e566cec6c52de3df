// Package incumbent leaves in a cluster and in EC2 what a Karpenter would, for the tests of takeover and handback.
// It acts only when a test asks, and spells Karpenter's names itself, so that it does not share a mistake with the product.
package incumbent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/test/controlplane"
)

// Identity is the holder that it writes in the Lease.
const Identity = "karpenter-7d9f_3c1e"

const (
	finalizer = "karpenter.sh/termination"
	poolKey   = "karpenter.sh/nodepool"
	classKey  = "karpenter.k8s.aws/ec2nodeclass"
	leasePath = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/karpenter-leader-election"
	bootData  = `{apiVersion: node.eks.aws/v1alpha1, kind: NodeConfig, spec: {cluster: {name: demo},
  kubelet: {config: {registerWithTaints: [{key: karpenter.sh/unregistered, effect: NoExecute}]}}}}`
)

// Karpenter serves the cluster demo, whose class is named default.
type Karpenter struct {
	EC2    *ec2sim.Service
	Client *kube.Client
	// InstanceType has two vCPUs and 8 GiB. By default it is m5.large.
	InstanceType string
}

// Lead renews the Lease, or takes it if it is free or has lapsed. It reports whether Karpenter leads.
func (k Karpenter) Lead(ctx context.Context) (bool, error) {
	lease, err := kube.EditLatest(ctx, k.Client, leasePath, func(l *coordinationv1.Lease) {
		holder := karpenter.HolderOf(l)
		if holder == "" || holder == Identity || time.Since(l.Spec.RenewTime.Time) > time.Duration(*l.Spec.LeaseDurationSeconds)*time.Second {
			l.Spec = coordinationv1.LeaseSpec{HolderIdentity: new(Identity), RenewTime: new(metav1.NowMicro()), LeaseDurationSeconds: new(int32(15))}
		}
	})
	if lease != nil || err != nil {
		return karpenter.HolderOf(lease) == Identity, err
	}
	if err := controlplane.Create(ctx, k.Client, "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: karpenter-leader-election, namespace: kube-system}}"); err != nil {
		return false, err
	}
	return k.Lead(ctx)
}

// Launch starts a machine for a pool, with its NodeClaim, and returns the claim's name and the instance's id.
func (k Karpenter) Launch(ctx context.Context, pool string) (name, id string, _ error) {
	owner, err := kube.EditLatest(ctx, k.Client, karpenter.NodePools.PathOf(pool), func(o *karpenter.Object) {
		metav1.SetMetaDataAnnotation(&o.ObjectMeta, poolKey+"-hash", "111")
		metav1.SetMetaDataAnnotation(&o.ObjectMeta, poolKey+"-hash-version", "v3")
	})
	if err != nil {
		return "", "", err
	}
	foreign := ec2sim.Foreign{
		Type: cmp.Or(k.InstanceType, "m5.large"), UserData: bootData,
		Tags: ec2sim.Tags{poolKey: pool, classKey: "default", "eks:eks-cluster-name": "demo", "kubernetes.io/cluster/demo": "owned"},
	}
	for _, image := range k.EC2.Images() {
		if strings.Contains(image.Name, "al2023-x86_64-standard-1.35") {
			foreign.Image = image.ID
		}
	}
	if id, err = k.EC2.LaunchForeign(foreign); err != nil {
		return "", "", err
	}
	instance, _ := k.EC2.Instance(id)
	name = pool + "-" + id[len(id)-5:]
	err = controlplane.Create(ctx, k.Client, fmt.Sprintf(`
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: %s
  finalizers: [karpenter.sh/termination]
  ownerReferences: [{apiVersion: karpenter.sh/v1, kind: NodePool, name: %[2]s, uid: %s, blockOwnerDeletion: true}]
  annotations: {karpenter.sh/nodepool-hash: "111", karpenter.sh/nodepool-hash-version: v3, karpenter.k8s.aws/instance-profile-name: demo_123}
  labels: {karpenter.sh/nodepool: %[2]s, karpenter.k8s.aws/ec2nodeclass: default, karpenter.sh/capacity-type: on-demand,
    node.kubernetes.io/instance-type: %[5]s, topology.kubernetes.io/zone: %[4]s, kubernetes.io/arch: amd64, kubernetes.io/os: linux}
spec:
  nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
  requirements: [{key: karpenter.sh/nodepool, operator: In, values: [%[2]s]}]
  resources: {requests: {cpu: 1, pods: "1"}}
  expireAfter: 720h`, name, pool, owner.UID, instance.Zone, instance.Type))
	if err != nil {
		return "", "", err
	}
	return name, id, controlplane.Patch(ctx, k.Client, karpenter.NodeClaims.PathOf(name)+"/status", fmt.Sprintf(`status: {providerID: "aws:///%s/%s", imageID: %s,
  capacity: {cpu: "2", memory: 7577Mi, pods: "29"}, allocatable: {cpu: 1930m, memory: 6903Mi, pods: "29"}, conditions: [%s]}`, instance.Zone, id, instance.Image, Condition("Launched", "Launched")))
}

// Condition returns a true condition in YAML.
func Condition(conditionType, reason string) string {
	return fmt.Sprintf(`{type: %s, status: "True", reason: %s, message: "", lastTransitionTime: %q}`, conditionType, reason, time.Now().UTC().Format(time.RFC3339))
}

// Register registers and initializes the Nodes of all NodeClaims. It fails until each of them has one.
func (k Karpenter) Register(ctx context.Context) error {
	claims, nodes, err := k.read(ctx)
	for id, c := range claims {
		if nodes[id] == nil {
			return fmt.Errorf("%s has no Node yet", c.Name)
		}
		_, nodeErr := kube.EditLatest(ctx, k.Client, kube.NodePath(nodes[id].Name), func(n *corev1.Node) {
			for key, value := range c.Labels {
				n.Labels[key] = value
			}
			n.Labels["karpenter.sh/registered"], n.Labels["karpenter.sh/initialized"] = "true", "true"
			n.Finalizers, n.OwnerReferences = []string{finalizer}, []metav1.OwnerReference{karpenter.NodeClaims.Owner(c)}
			n.Spec.Taints = slices.DeleteFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == "karpenter.sh/unregistered" })
		})
		err = errors.Join(err, nodeErr, controlplane.Patch(ctx, k.Client, karpenter.NodeClaims.PathOf(c.Name)+"/status", fmt.Sprintf("status: {nodeName: %s, conditions: [%s, %s, %s]}",
			nodes[id].Name, Condition("Launched", "Launched"), Condition("Registered", "Registered"), Condition("Initialized", "Initialized"))))
	}
	return err
}

// read returns the NodeClaims and the Nodes, by what their provider ids end in.
func (k Karpenter) read(ctx context.Context) (map[string]*karpenter.NodeClaim, map[string]*corev1.Node, error) {
	allClaims, badClaims := k.Client.NodeClaims(ctx)
	allNodes, badNodes := controlplane.List[*corev1.Node](ctx, k.Client, kube.Nodes)
	claims, nodes := map[string]*karpenter.NodeClaim{}, map[string]*corev1.Node{}
	for _, c := range allClaims {
		claims[path.Base(c.Status.ProviderID)] = c
	}
	for _, n := range allNodes {
		nodes[path.Base(n.Spec.ProviderID)] = n
	}
	return claims, nodes, errors.Join(badClaims, badNodes)
}

// WouldKeepAll fails unless a Karpenter that began to lead now would know every live machine, keep it, launch nothing, and be able to end it.
func (k Karpenter) WouldKeepAll(ctx context.Context) error {
	claims, nodes, err := k.read(ctx)
	fail := func(format string, args ...any) { err = errors.Join(err, fmt.Errorf(format, args...)) }
	live := slices.DeleteFunc(k.EC2.Instances(), func(i ec2sim.Instance) bool { return !i.Live() })
	if len(claims) != len(live) {
		fail("%d machines have %d NodeClaims", len(live), len(claims))
	}
	for _, i := range live {
		c, n := claims[i.ID], nodes[i.ID]
		if c == nil || n == nil {
			fail("%s lacks its NodeClaim or its Node", i.ID)
			continue
		}
		pool, readErr := kube.Get[karpenter.Object](ctx, k.Client, karpenter.NodePools.PathOf(c.Labels[poolKey]))
		switch version := poolKey + "-hash-version"; {
		case pool == nil:
			fail("%s has no pool: %v", c.Name, readErr)
		case i.Tags[poolKey] != pool.Name || i.Tags[classKey] == "" || i.Tags["eks:eks-cluster-name"] != "demo" || i.Tags["kubernetes.io/cluster/demo"] != "owned":
			fail("%s has the tags %v", i.ID, i.Tags)
		case !c.Status.Conditions.IsTrue(api.Launched) || !c.Status.Conditions.IsTrue("Initialized") || c.Status.NodeName != n.Name:
			fail("%s has the status %+v", c.Name, c.Status)
		case c.DeletionTimestamp != nil || !slices.Contains(c.Finalizers, finalizer) || c.Pool() == nil || c.Pool().UID != pool.UID:
			fail("%s has the metadata %+v", c.Name, c.ObjectMeta)
		case pool.Annotations[version] == "v3" && (c.Annotations[version] != "v3" || c.Annotations[poolKey+"-hash"] != pool.Annotations[poolKey+"-hash"]):
			fail("%s would not be rehashed, or would drift", c.Name)
		case !slices.Equal(n.Finalizers, []string{finalizer}) || len(n.OwnerReferences) != 1 || n.OwnerReferences[0].UID != c.UID:
			fail("%s has the finalizers %v and the owners %v", n.Name, n.Finalizers, n.OwnerReferences)
		case n.Labels[classKey] == "" || n.Spec.Unschedulable || len(n.Spec.Taints) > 0:
			fail("%s is tainted or unlabelled: %+v", n.Name, n.Spec)
		}
	}
	return err
}
