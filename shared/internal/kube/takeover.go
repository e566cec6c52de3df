package kube

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/karpenter"
)

// TakeoverRoleName names the ClusterRole that a takeover adds, and its binding.
const TakeoverRoleName = Group + "-takeover"

// Leases returns the path of a namespace's Leases.
func Leases(namespace string) string {
	return "/apis/coordination.k8s.io/v1/namespaces/" + namespace + "/leases"
}

// LeasePath returns the path of Karpenter's Lease.
func LeasePath(namespace string) string { return Leases(namespace) + "/" + karpenter.LeaseName }

// TakeoverRole returns what the functions may do besides, once they stand in for Karpenter.
func TakeoverRole() *rbacv1.ClusterRole {
	role := &rbacv1.ClusterRole{
		TypeMeta: metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole"}, ObjectMeta: metav1.ObjectMeta{Name: TakeoverRoleName},
	}
	allow := func(group string, resources, names []string, verbs ...string) {
		role.Rules = append(role.Rules, rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, ResourceNames: names, Verbs: verbs})
	}
	var crds []string
	for _, r := range append(slices.Clip(karpenter.Served), karpenter.CapacityBuffers) {
		crds = append(crds, r.CRD())
		allow(r.Group, []string{r.Plural}, nil, "get", "list", "watch", "patch")
		allow(r.Group, []string{r.Plural + "/status"}, nil, "patch")
	}
	for _, r := range karpenter.BufferSources {
		allow(r.Group, []string{r.Plural}, nil, "get", "list", "watch")
	}
	allow(karpenter.NodeClaims.Group, []string{karpenter.NodeClaims.Plural}, nil, "create", "delete")
	// Where the admission plugin for it is on, an owner reference that blocks deletion takes this right.
	allow(karpenter.NodeClaims.Group, []string{"nodepools/finalizers", "nodeclaims/finalizers"}, nil, "update")
	allow("apiextensions.k8s.io", []string{"customresourcedefinitions"}, crds, "get")
	allow("coordination.k8s.io", []string{"leases"}, []string{karpenter.LeaseName}, "get", "patch")
	return role
}

// GrantTakeover gives the TakeoverRole to the Group, or brings it up to date.
func (c *Client) GrantTakeover(ctx context.Context) error {
	role, binding := TakeoverRole(), ClusterRoleBinding()
	binding.Name, binding.RoleRef.Name = TakeoverRoleName, TakeoverRoleName
	stored, err := EditLatest(ctx, c, rbacPath+"clusterroles/"+TakeoverRoleName, func(r *rbacv1.ClusterRole) { r.Rules = role.Rules })
	if stored == nil && err == nil {
		_, err = Create(ctx, c, rbacPath+"clusterroles", role)
	}
	if err != nil {
		return err
	}
	bound, err := Get[rbacv1.ClusterRoleBinding](ctx, c, rbacPath+"clusterrolebindings/"+TakeoverRoleName)
	if bound == nil && err == nil {
		_, err = Create(ctx, c, rbacPath+"clusterrolebindings", binding)
	}
	return err
}

// CRD reads the metadata of a resource's definition. It returns nil if the cluster has none.
func (c *Client) CRD(ctx context.Context, r karpenter.Resource) (*metav1.PartialObjectMetadata, error) {
	return Get[metav1.PartialObjectMetadata](ctx, c, karpenter.CRDsPath+"/"+r.CRD())
}

// Objects lists the classes, pools or overlays that are ours to serve.
func (c *Client) Objects(ctx context.Context, r karpenter.Resource) ([]*karpenter.Object, error) {
	all, err := ListAll[karpenter.Object](ctx, c, r.Path())
	for _, o := range all {
		o.APIVersion, o.Kind = r.APIVersion(), string(r.Kind)
	}
	return slices.DeleteFunc(all, func(o *karpenter.Object) bool { return !o.IsServed() }), err
}

// NodeClaims lists those that are ours to serve.
func (c *Client) NodeClaims(ctx context.Context) ([]*karpenter.NodeClaim, error) {
	all, err := ListAll[karpenter.NodeClaim](ctx, c, karpenter.NodeClaims.Path())
	return slices.DeleteFunc(all, func(o *karpenter.NodeClaim) bool { return !karpenter.IsEC2NodeClass(o.Spec.NodeClassRef) }), err
}

// ReadKarpenter reads the objects that are ours to serve. Each CRD is read after its objects, so that a deletion which has emptied the list is seen.
// NodeClaims are listed before the rest, so that one which goes with its pool is never seen deleted beside a pool that still stands.
func (c *Client) ReadKarpenter(ctx context.Context, resources ...karpenter.Resource) (*karpenter.Cluster, error) {
	cluster := &karpenter.Cluster{CRDs: map[api.Kind]*metav1.ObjectMeta{}}
	kinds := make([]struct {
		objects []*karpenter.Object
		listErr error
		crd     *metav1.PartialObjectMetadata
	}, len(resources))
	if i := slices.Index(resources, karpenter.NodeClaims); i >= 0 {
		cluster.Claims, kinds[i].listErr = c.NodeClaims(ctx)
	}
	var reads errgroup.Group
	for i, r := range resources {
		reads.Go(func() (err error) {
			if r != karpenter.NodeClaims {
				kinds[i].objects, kinds[i].listErr = c.Objects(ctx, r)
			}
			kinds[i].crd, err = c.CRD(ctx, r)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	for i, kind := range kinds {
		if kind.crd == nil {
			continue
		}
		if kind.listErr != nil {
			return nil, kind.listErr
		}
		cluster.CRDs[resources[i].Kind], cluster.Objects = &kind.crd.ObjectMeta, append(cluster.Objects, kind.objects...)
	}
	return cluster, nil
}

// KarpenterLeases lists the Leases of that name, in all namespaces.
func (c *Client) KarpenterLeases(ctx context.Context) ([]*coordinationv1.Lease, error) {
	const all = "/apis/coordination.k8s.io/v1/leases"
	page, err := decodeAnswer[pageOf[coordinationv1.Lease]](ctx, c.inJSON(http.MethodGet, all).Param("fieldSelector", "metadata.name="+karpenter.LeaseName))
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", all, err)
	}
	return page.Items, nil
}
