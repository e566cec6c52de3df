package scheduling

// simulation is a cluster with pods placed on paper. The cluster itself is not changed.
type simulation struct {
	*Cluster
	// hosts lists the Nodes that are open, then the machines in flight, then the planned ones. byName holds those that have Nodes.
	hosts  []*host
	byName map[string]*host
	// placed counts the pods that the simulation has put on each host. promised counts those that others are about to bind.
	placed, promised map[*shape]map[*host]int
	// prospects returns a host for each kind of machine that could be launched. It is nil where only real Nodes count.
	prospects func() []*host
	domains   map[string][]string
}

// newSimulation leaves out the Nodes that are leaving, with their pods.
func newSimulation(c *Cluster, machines []Machine, leaving map[string]bool) *simulation {
	sim := &simulation{
		Cluster: c, byName: make(map[string]*host, len(c.nodes)),
		placed: map[*shape]map[*host]int{}, promised: map[*shape]map[*host]int{}, domains: map[string][]string{},
	}
	var inFlight []*host
	for i := range machines {
		h := new(c.hostOfMachine(&machines[i]))
		if h.node != nil && leaving[h.node.Name] {
			continue
		}
		inFlight = append(inFlight, h)
		if h.node != nil {
			sim.byName[h.node.Name] = h
		}
	}
	open := make([]host, len(c.sortedNodes))
	for i, n := range c.sortedNodes {
		if !leaving[n.Name] && sim.byName[n.Name] == nil {
			open[i] = hostOf(n)
			c.expect(&open[i], n.daemonSets)
			sim.hosts, sim.byName[n.Name] = append(sim.hosts, &open[i]), &open[i]
		}
	}
	sim.hosts = append(sim.hosts, inFlight...)
	return sim
}

// refuses runs every filter.
func (sim *simulation) refuses(h *host, p *Pod, t *topology) refusal {
	if !covers(&h.free, &p.shape.requests) {
		return refusedByRoom
	}
	if why := t.rules.suits(h); why != "" {
		return why
	}
	if why := t.refuses(h); why != "" {
		return why
	}
	return sim.shares(h, p)
}

// add puts a pod on a host, unchecked.
func (sim *simulation) add(h *host, p *Pod) {
	h.added = append(h.added, p)
	h.free = h.free.Minus(p.shape.requests)
	inner(sim.placed, p.shape)[h]++
}

// eachHostOf calls visit with each host that has pods of a shape, and their number. It may call it twice for a host.
func (sim *simulation) eachHostOf(s *shape, withTerminating bool, visit func(h *host, count int)) {
	for name, n := range s.bound {
		if !withTerminating {
			n.all -= n.terminating
		}
		if h := sim.byName[name]; h != nil && n.all > 0 {
			visit(h, n.all)
		}
	}
	for h, n := range sim.placed[s] {
		visit(h, n)
	}
}

// isProspect reports whether the host stands for a kind of machine, and so for any number of them.
func (h *host) isProspect() bool { return h.node == nil && h.machine == nil && h.planned == nil }
