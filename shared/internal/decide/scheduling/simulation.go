package scheduling

import "slices"

// simulation is a cluster with pods placed on paper. The cluster itself is not changed.
type simulation struct {
	*Cluster
	// hosts lists the Nodes that are open, then the machines in flight, then the planned ones.
	hosts []*host
	// listed has the host at each of a baseline's positions, or nil for one that is leaving.
	listed    []*host
	positions map[string]int
	// placed counts the pods that the simulation has put on each host. promised counts those that others are about to bind.
	placed, promised map[*shape]map[*host]int
	// prospects returns a host for each kind of machine that could be launched. It is nil where only real Nodes count.
	prospects func() []*host
	domains   map[string][]string
}

// baseline is the hosts that every simulation of one input starts from.
type baseline struct {
	cluster *Cluster
	hosts   []host
	// positions is by the name of the Node.
	positions map[string]int
}

func baselineOf(c *Cluster, machines []Machine, joining map[string]string) *baseline {
	b := &baseline{cluster: c, hosts: make([]host, 0, len(c.nodes)+len(machines)), positions: make(map[string]int, len(c.nodes))}
	inFlight, closed := make([]host, len(machines)), map[*Node]bool{}
	for i := range machines {
		inFlight[i] = c.hostOfMachine(&machines[i], joining)
		closed[inFlight[i].node] = true
	}
	for _, n := range c.sortedNodes {
		if !closed[n] {
			b.hosts = append(b.hosts, hostOf(n))
			c.expect(&b.hosts[len(b.hosts)-1], n.daemonSets)
		}
	}
	b.hosts = append(b.hosts, inFlight...)
	for i := range b.hosts {
		if n := b.hosts[i].node; n != nil {
			b.positions[n.Name] = i
		}
	}
	return b
}

func newSimulation(c *Cluster, machines []Machine, leaving map[string]bool) *simulation {
	b := baselineOf(c, machines, nil)
	return b.simulate(b.hosts, leaving)
}

// simulate works on hosts, which start as the baseline's. It leaves out the Nodes that are leaving, with their pods.
func (b *baseline) simulate(hosts []host, leaving map[string]bool) *simulation {
	sim := &simulation{
		Cluster: b.cluster, listed: make([]*host, len(hosts)), positions: b.positions,
		placed: map[*shape]map[*host]int{}, promised: map[*shape]map[*host]int{}, domains: map[string][]string{},
	}
	for i := range hosts {
		sim.listed[i] = &hosts[i]
	}
	for name, leaves := range leaving {
		if i, exists := b.positions[name]; exists && leaves {
			sim.listed[i] = nil
		}
	}
	sim.hosts = slices.DeleteFunc(slices.Clone(sim.listed), func(h *host) bool { return h == nil })
	return sim
}

// hostNamed returns the host of a Node, or nil.
func (sim *simulation) hostNamed(name string) *host {
	if i, exists := sim.positions[name]; exists {
		return sim.listed[i]
	}
	return nil
}

// refuses runs every filter.
func (sim *simulation) refuses(h *host, p *Pod, t *topology) refusal {
	if !covers(&h.free, &p.shape.requests) {
		return refusedByRoom
	}
	if t.rules.followers != nil && !covers(&h.free, new(t.rules.roomOn(h))) {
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
func (sim *simulation) eachHostOf(s *shape, counted func(boundCount) int, visit func(h *host, count int)) {
	for name, n := range s.bound {
		if h := sim.hostNamed(name); h != nil && counted(n) > 0 {
			visit(h, counted(n))
		}
	}
	for h, n := range sim.placed[s] {
		visit(h, n)
	}
}

// isProspect reports whether the host stands for a kind of machine, and so for any number of them.
func (h *host) isProspect() bool { return h.node == nil && h.machine == nil && h.planned == nil }
