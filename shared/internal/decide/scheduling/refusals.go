package scheduling

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// ObserveRefusal notes a machine that could not take a pod even if it had only its DaemonSets, so that no other like it is launched
// for such pods. It reports false if the machine was only unlucky, as when other pods have taken its room.
func (c *Cluster) ObserveRefusal(claim *state.NodeClaim, n *Node, p *Pod) bool {
	h, r := c.asNew(n), c.requiredRules(p.shape)
	refusal := state.Refusal{Shape: p.Shape, Pool: claim.Pool, Image: claim.Labels[api.LabelImageID], DaemonSets: c.daemonSetsDigest(), Joined: n.CreationTimestamp.UTC()}
	if t := untolerated(p.shape, h.taints, false); t != nil {
		refusal.Shape, refusal.Accelerated = "", isAccelerated(n.Labels)
		refusal.Taint = &api.Taint{Key: t.Key, Value: t.Value, Effect: string(t.Effect)}
	}
	why := c.refusesAnyType(h, r)
	if why == refusedByVolume {
		return false // its claim has been bound elsewhere since the launch
	}
	if _, started := n.DaemonSetsReady(); !started && (refusal.Taint != nil || why == refusedByLocalVolume) {
		return false // the agent that removes the taint, or makes the volume, may only be slow
	}
	if why == "" {
		h.free = h.free.Plus(failedDevices(claim, n))
		refusal.InstanceType = claim.Labels[requirement.InstanceType]
		if why = c.shares(h, p); !covers(&h.free, &p.shape.requests) {
			why = refusedByRoom
		}
		if why == "" || why == refusedByLocalVolume { // other claims have taken the volumes that it brought
			return false
		}
	}
	refusal.Message = fmt.Sprintf("%s, of type %s, could not take the pod that it was launched for (%.200s)", claim.ID, claim.Labels[requirement.InstanceType], why)
	o := c.observed
	o.Refusals = withObservation(without(o.Refusals, func(old state.Refusal) bool {
		return old.Shape == refusal.Shape && old.Pool == refusal.Pool && old.InstanceType == refusal.InstanceType &&
			old.Accelerated == refusal.Accelerated && reflect.DeepEqual(old.Taint, refusal.Taint)
	}), refusal)
	c.SetObservations(o)
	return true
}

// failedDevices returns what a Node lacks of its type's devices. A GPU that has failed says nothing of the next machine's.
func failedDevices(claim *state.NodeClaim, n *Node) (failed resources.Vector) {
	for name, amount := range claim.Allocatable {
		if !slices.Contains(kubeletResources, resources.Name(name)) {
			failed[name] = max(amount-n.allocatable[name], 0)
		}
	}
	return failed
}

// refusesAnyType runs the filters that a larger type would not help a Node to pass.
func (c *Cluster) refusesAnyType(h *host, r *rules) refusal {
	switch taint := untolerated(r.shape, h.taints, false); {
	case taint != nil:
		return refusal("it has the taint " + taint.ToString() + ", which the pod does not tolerate")
	case h.holdsPortOf(r.shape):
		return refusedByPort
	case c.bringsNoVolume(h.node, r.volumes):
		return refusedByLocalVolume
	}
	return r.suits(h)
}

// asNew returns a Node as the next machine of its pool and type would be: with the pods that come with it, and in good health.
func (c *Cluster) asNew(n *Node) *host {
	fresh := *n
	fresh.Node = new(*n.Node)
	fresh.Spec.Unschedulable, fresh.Spec.Taints = false, lastingTaints(n)
	fresh.residents = &residents{pods: map[types.NamespacedName]*Pod{}, daemons: map[types.NamespacedName]int{}}
	for _, p := range n.residents.pods {
		if (p.IsDaemon() || p.IsMirror()) && p.DeletionTimestamp == nil {
			fresh.residents.add(p)
		}
	}
	h := hostOf(&fresh)
	c.expect(&h, n.daemonSets)
	return &h
}

// lastingTaints returns those that the next Node would have too: not ours, nor those that came after it joined or tell of its health or its end.
func lastingTaints(n *Node) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(n.Spec.Taints), func(t corev1.Taint) bool {
		joinedWith := slices.ContainsFunc(n.joiningTaints, func(early corev1.Taint) bool { return early.MatchTaint(&t) })
		return !joinedWith || isPassing(t) || t.Key == api.TaintOutdated || strings.HasPrefix(t.Key, "aws-node-termination-handler/")
	})
}

// KeepsOffByTaint reports whether a taint that the Node joined with keeps a pod off it.
func (n *Node) KeepsOffByTaint(p *Pod) bool {
	return untolerated(p.shape, lastingTaints(n), false) != nil
}

// ForgetRefusals is for when a pool or a class has been edited.
func (c *Cluster) ForgetRefusals() {
	o := c.observed
	o.Refusals = nil
	c.SetObservations(o)
}

func (c *Cluster) refusalsOf(s *shape) []state.Refusal {
	return without(c.observed.Refusals, func(r state.Refusal) bool {
		if r.Taint != nil {
			return untolerated(s, taintsOf([]api.Taint{*r.Taint}), false) == nil
		}
		return r.Shape != s.key
	})
}

// refusalOf returns the refusal that rules out a machine which has not been launched yet, or nil.
func (r *rules) refusalOf(h *host) *state.Refusal {
	for i := range r.refusals {
		if h.node == nil && h.machine == nil && isLike(&r.refusals[i], h.labelled) {
			return &r.refusals[i]
		}
	}
	return nil
}

// suitsOnPaper is suits without the refusals.
func (r *rules) suitsOnPaper(h *host) bool {
	why := r.suits(h)
	return why == "" || why == refusedByPrecedent
}

// precedentAmong returns a refusal if they rule out all the kinds that could hold a pod. Metal and accelerated types do not stand in for plain ones.
func (r *rules) precedentAmong(kinds []*kind) (precedent *state.Refusal) {
	holding := func(eligible func(*provisioning.Offering) bool) []*kind {
		return slices.DeleteFunc(slices.Clone(kinds), func(k *kind) bool { return k.cheapest(r.requests, eligible) == nil })
	}
	candidates := holding(isPlain)
	if len(candidates) == 0 {
		candidates = holding(func(*provisioning.Offering) bool { return true })
	}
	for _, k := range candidates {
		if precedent = r.refusalOf(&k.host); precedent == nil {
			break
		}
	}
	return precedent
}

func isLike(r *state.Refusal, n *corev1.Node) bool {
	return n.Labels[requirement.NodePool] == r.Pool && (r.InstanceType == "" || n.Labels[requirement.InstanceType] == r.InstanceType) &&
		(r.Taint == nil || isAccelerated(n.Labels) == r.Accelerated)
}

// standingRefusals returns those that no later Node disproves, and whose cause cannot have gone with a DaemonSet or an image.
func (c *Cluster) standingRefusals(tx *state.Txn) []state.Refusal {
	if len(c.observed.Refusals) == 0 {
		return nil
	}
	daemonSets := c.daemonSetsDigest()
	return without(c.observed.Refusals, func(r state.Refusal) bool {
		return r.DaemonSets != daemonSets || hasNewImages(tx, &r) || c.disproves(r)
	})
}

// daemonSetsDigest changes whenever a DaemonSet is added, updated or deleted.
func (c *Cluster) daemonSetsDigest() string {
	hash := sha256.New()
	for _, d := range slices.SortedFunc(maps.Values(c.daemonSets), byName) {
		hash.Write([]byte(d.template.key + "/" + d.revision + ","))
	}
	return hex.EncodeToString(hash.Sum(nil)[:6])
}

func hasNewImages(tx *state.Txn, r *state.Refusal) bool {
	p := tx.Pool(r.Pool)
	if p == nil || r.Image == "" {
		return false
	}
	images := tx.ClassRecord(p.ClassName()).Status.AMIs
	return len(images) > 0 && !slices.ContainsFunc(images, func(image api.AMI) bool { return image.ID == r.Image })
}

// disproves reports whether that machine after all, or a later one like it, runs the refused pod or no longer rules it out.
func (c *Cluster) disproves(r state.Refusal) bool {
	s := c.shapes.byKey[r.Shape]
	return (s != nil || r.Taint != nil) && slices.ContainsFunc(c.sortedNodes, func(n *Node) bool {
		switch {
		case !isLike(&r, n.Node) || n.CreationTimestamp.Time.Before(r.Joined):
			return false
		case r.Taint != nil:
			return !n.unschedulable && !slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == r.Taint.Key })
		case s.bound[n.Name].all > 0:
			return true
		case r.InstanceType != "" || n.unschedulable:
			return false
		}
		return c.refusesAnyType(c.asNew(n), c.requiredRules(s)) == ""
	})
}
