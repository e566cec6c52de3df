package scheduling

import "slices"

// This file tells when a place in a plan could not take its pod now, which an eviction must know.

// Awaited returns a function that finds, among some pods that have no place yet, one that another pod's place may
// depend on, or nil. A plan takes all its pods as placed. But kube-scheduler lets a pod into a zone only once the zones
// that its spread measures against have their pods, and lets it join only those pods that are bound.
func (c *Cluster) Awaited(waiting []*Pod) func(*Pod) *Pod {
	answers := map[*shape]*Pod{}
	return func(p *Pod) *Pod {
		if _, known := answers[p.shape]; !known && len(waiting) > 0 {
			answers[p.shape] = c.firstCounted(c.requiredRules(p.shape), waiting)
		}
		return answers[p.shape]
	}
}

// firstCounted returns the first of some pods that a spread or an affinity selects, or nil.
func (c *Cluster) firstCounted(r *rules, pods []*Pod) *Pod {
	counted := slices.Clone(r.affinity)
	for _, s := range r.spreads {
		counted = append(counted, []term{s.term})
	}
	for _, terms := range counted {
		if i := slices.IndexFunc(pods, func(p *Pod) bool { return c.selects(p.shape, terms...) }); i >= 0 {
			return pods[i]
		}
	}
	return nil
}

// takeBackRefused takes leaving pods off the Nodes that were launched for them, as far as their spreads or affinities no longer allow
// those: kube-scheduler may have placed their siblings otherwise than planned. It runs once all pods have their places,
// since planned pods are placed in no order that those rules would allow.
func (r *run) takeBackRefused() (pods []*Pod) {
	for _, h := range r.hosts {
		if h.machine == nil || h.undecided {
			continue
		}
		allowed := map[*shape]bool{}
		h.added = slices.DeleteFunc(h.added, func(p *Pod) bool {
			if p.Spec.NodeName == "" || allowed[p.shape] {
				return false
			}
			r.placed[p.shape][h]--
			if allowed[p.shape] = r.topologyOf(r.required[p.shape]).refuses(h) == ""; allowed[p.shape] {
				r.placed[p.shape][h]++
				return false
			}
			h.free, pods = h.free.Plus(p.shape.requests), append(pods, p)
			delete(r.misfits, p)
			return true
		})
	}
	return pods
}
