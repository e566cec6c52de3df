package scheduling

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/model/commitment"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Reasons for which a pod has no place, besides those of package provisioning.
const (
	DoesNotFit     = "DoesNotFit"
	VolumeNotReady = "VolumeNotReady"
	Unsupported    = "Unsupported"
	NodeUnsuitable = "NodeUnsuitable"
)

// Input is what Schedule decides from.
type Input struct {
	Cluster  *Cluster
	Machines []Machine
	// Replacements are those of moves that are launching. They are no room yet, but no buffer buys their planned pods again.
	Replacements []Machine
	// Leaving names the Nodes that are no room, and whose reschedulable pods need room elsewhere.
	Leaving map[string]bool
	// Held, if set, tells which pods need none yet, there or on the Nodes that are given to Without.
	Held    func(*Pod) bool
	History provisioning.History
	// Growth, by pool, has room bought for the pods that are expected to follow the pending ones.
	Growth map[string]state.Growth
	// HeadOf is that of each Demand.
	HeadOf string
}

// Plan says where each pod goes, or why it has no place.
type Plan struct {
	// Demands are the machines to launch. Every candidate that Planner.Next finds for one suits its planned pods.
	Demands []provisioning.Demand
	// Offerings has, for each demand, the cheapest offering that suits it.
	Offerings []*provisioning.Offering
	Placed    []Placement
	Unplaced  []Unplaced
	// Unbuffered holds the placeholders that have no place. Those that have one are among Placed.
	Unbuffered []Unplaced
	// Requested has, for each pool that would launch for pending pods, what all its pods would then request.
	Requested map[string]resources.Vector

	// hosts are those that got pods, and vacated the Nodes that were given to Without.
	hosts   []*host
	vacated []*Node
}

// Placement is a pod's place: an open Node, a Machine with its Node if it has one, or a Demand.
type Placement struct {
	Pod           *Pod
	Node, Machine string
	// Demand indexes Plan.Demands, or is -1.
	Demand int
	// Misfit is set if the pod counts toward a Machine's planned pods, though the Machine no longer has the room, labels or taints for it.
	Misfit bool
}

// Unplaced is a pod that has no place. Reason.Limits is set if it waits for room under a pool's limits.
type Unplaced struct {
	Pod    *Pod
	Reason state.Reason
}

// HourlyPrice totals the demands at their cheapest offerings.
func (p *Plan) HourlyPrice() (total int64) {
	for i, d := range p.Demands {
		total += int64(p.Offerings[i].Price) * int64(d.Count)
	}
	return total
}

// Machines counts those of the demands.
func (p *Plan) Machines() (count int) {
	for _, d := range p.Demands {
		count += d.Count
	}
	return count
}

// Schedule finds room for the pending pods, and for those of the Nodes that are leaving.
func Schedule(p *provisioning.Planner, tx *state.Txn, in Input) Plan {
	plan := NewScheduler(p, tx, in).Schedule(Options{})
	if len(in.Leaving) > 0 && len(plan.Demands) == 0 && slices.ContainsFunc(plan.Placed, func(where Placement) bool { return where.isOverdue(tx.Now) }) {
		// kube-scheduler still counts the leaving Nodes' pods in spreads and anti-affinities, and those pods may in turn
		// wait for the pending one. So it needs room in the cluster as it is now.
		in.Leaving, in.Growth = nil, nil
		present := NewScheduler(p, tx, in).Schedule(Options{})
		plan.Demands, plan.Offerings = present.Demands, present.Offerings
	}
	return plan
}

// placingTime is ample for a drain to evict what it can, and for kube-scheduler to try a pod again.
const placingTime = time.Minute

// isOverdue reports whether kube-scheduler has left a pod pending, though the plan has room for it on an open Node.
func (where Placement) isOverdue(now time.Time) bool {
	return where.Pod.Spec.NodeName == "" && !where.Pod.isPlaceholder() && where.Node != "" && where.Machine == "" &&
		now.Sub(where.Pod.CreationTimestamp.Time) >= placingTime
}

// Scheduler answers several questions about one Input, and shares work between them. The cluster must not change meanwhile.
type Scheduler struct {
	planner     *provisioning.Planner
	tx          *state.Txn
	cluster     *Cluster
	input       Input
	pools       map[string]*pool
	listings    map[string]listing
	required    map[*shape]*rules
	unavailable *state.UnavailableOfferings
	// joining holds the labels that each new Node gains.
	joining map[string]string

	baseline  func() *baseline
	holding   func() []*host
	covered   func() *commitment.Coverage
	estimates estimates
	reserved  reservations
	// serial numbers the planned machines.
	serial int
}

// NewScheduler returns a scheduler for an input.
func NewScheduler(p *provisioning.Planner, tx *state.Txn, in Input) *Scheduler {
	joining := joiningLabels(p.DeploymentName())
	return &Scheduler{
		joining: joining, unavailable: tx.Unavailable(),
		planner: p, tx: tx, cluster: in.Cluster, input: in, pools: map[string]*pool{}, listings: map[string]listing{}, required: map[*shape]*rules{},
		baseline: sync.OnceValue(func() *baseline { return baselineOf(in.Cluster, in.Machines, joining) }),
		holding:  sync.OnceValue(func() []*host { return hostsOfHeldPods(in) }),
		covered:  sync.OnceValue(p.Appraiser(tx).Coverage),
		reserved: reservations{leaving: overlay(in.Leaving), pods: map[string][]*Pod{}},
	}
}

// Schedule finds room for the pending pods, and for those of the input's Nodes that are leaving.
func (s *Scheduler) Schedule(options Options) Plan {
	pods := append(s.cluster.Pending(), s.cluster.Orphans()...)
	for _, name := range slices.Sorted(maps.Keys(s.input.Leaving)) {
		if n := s.cluster.Node(name); n != nil && s.input.Leaving[name] {
			pods = append(pods, n.ReschedulablePods()...)
		}
	}
	return s.schedule(append(pods, s.placeholdersToPlace()...), nil, options)
}

// run is one call of schedule.
type run struct {
	*Scheduler
	*simulation
	Options
	mentions mentions
	// charged is what the planned machines take of each limit, by its queue. slots counts those planned in each reservation.
	charged map[string]resources.Vector
	slots   map[string]int
	// coverage includes the planned machines.
	coverage *commitment.Coverage
	// full names the pools in which an older pod waits for the limits.
	full     map[string]bool
	unplaced []Unplaced
	misfits  map[*Pod]bool
	// placedBy holds the rules under which each shape's last pod was put on a planned machine.
	placedBy map[*shape]placing
	// shortages holds the reasons that have been given for limits.
	shortages map[shortage]state.Reason
}

// newRun keeps its hosts in buffer, if that is large enough.
func (s *Scheduler) newRun(without []*Node, options Options, buffer []host) *run {
	leaving := overlay(s.reserved.leaving)
	for _, n := range without {
		leaving[n.Name] = true
	}
	r := &run{
		Scheduler: s, simulation: s.baseline().simulate(append(buffer[:0], s.baseline().hosts...), leaving), Options: options,
		charged: map[string]resources.Vector{}, slots: map[string]int{}, full: map[string]bool{}, misfits: map[*Pod]bool{}, placedBy: map[*shape]placing{},
		shortages: map[shortage]state.Reason{},
	}
	r.prospects, r.coverage = r.launchable, s.covered().Without(options.Replaces...)
	for _, h := range s.holding() {
		for _, p := range h.reserved {
			inner(r.placed, p.shape)[h]++
		}
	}
	r.applyReservations()
	return r
}

// hostsOfHeldPods returns the draining Nodes that have held pods, with those as reserved. They are no room,
// but kube-scheduler counts such pods in spreads and affinities for as long as they stay.
func hostsOfHeldPods(in Input) (hosts []*host) {
	for name, leaves := range in.Leaving {
		if n := in.Cluster.Node(name); leaves && in.Held != nil && n != nil && n.Spec.Unschedulable {
			h := hostOf(n)
			h.reserved = slices.DeleteFunc(n.ReschedulablePods(), func(p *Pod) bool { return !in.Held(p) })
			hosts = append(hosts, &h)
		}
	}
	return hosts
}

func (s *Scheduler) workloadsOf(pods []*Pod) []*workload { return workloadsOf(pods, s.rulesOf) }

func (s *Scheduler) rulesOf(of *shape) *rules {
	if s.required[of] == nil {
		s.required[of] = s.cluster.requiredRules(of)
	}
	return s.required[of]
}

// study finds the labels that matter to some workloads.
func (r *run) study(workloads []*workload) {
	r.findTopologyKeys(workloads)
	earlier := r.mentions
	r.mentions = r.mentionsOf(workloads)
	for key, values := range earlier {
		r.mentions.add(key, values...)
	}
}

// schedule places the largest pods first. Where that finds too little room beside a move's replacements, it tries the order
// in which the move was planned, or it would be undone or would buy a machine too many.
func (s *Scheduler) schedule(pods []*Pod, without []*Node, options Options) Plan {
	if s.input.Held != nil {
		pods = slices.DeleteFunc(pods, s.input.Held)
	}
	if len(pods) == 0 {
		return Plan{}
	}
	plan := s.scheduleOnce(pods, without, options)
	toReplacement := func(where Placement) bool { return where.Machine != "" && where.Pod.Spec.NodeName != "" }
	if plan.HasAllItsRoom() || options.Scatter || !slices.ContainsFunc(plan.Placed, toReplacement) {
		return plan
	}
	options.Scatter, options.NoLaunch = true, true
	if scattered := s.scheduleOnce(pods, without, options); scattered.HasAllItsRoom() {
		return scattered
	}
	return plan
}

// HasAllItsRoom reports whether every pod has a place with no further launch.
func (p *Plan) HasAllItsRoom() bool { return len(p.Demands)+len(p.Unplaced)+len(p.Unbuffered) == 0 }

func (s *Scheduler) scheduleOnce(pods []*Pod, without []*Node, options Options) Plan {
	r := s.newRun(without, options, nil)
	workloads, placeholders := partBuffers(r.prepare(pods))
	bands := byPriority(workloads)
	r.placeAll(workloads)
	if len(bands) > 1 && slices.ContainsFunc(r.unplaced, func(u Unplaced) bool { return u.Reason.Code == provisioning.LimitReached }) {
		// Pods pack best all together. But where limits leave too little, each priority has its turn before the next.
		r = s.newRun(without, options, nil)
		workloads, placeholders = partBuffers(r.prepare(pods))
		for _, band := range byPriority(workloads) {
			r.placeAll(band)
		}
	}
	if without == nil { // a trial evicts nothing
		r.placeAll(r.withRules(r.workloadsOf(r.takeBackRefused())))
	}
	unbuffered := r.placeBuffers(placeholders)
	r.partReplicas()
	requested := r.buyForGrowth()
	plan := r.plan()
	plan.Requested, plan.Unbuffered = requested, unbuffered
	return plan
}

// prepare places the stored planned pods, and returns the workloads that are left, with their rules.
func (r *run) prepare(pods []*Pod) []*workload {
	workloads := r.workloadsOf(pods)
	actual, _ := partBuffers(workloads)
	r.placePlannedPods(actual)
	return r.withRules(slices.DeleteFunc(workloads, func(w *workload) bool { return w.shape.buffer == "" && r.settled(w) }))
}

// withRules makes workloads ready to be placed.
func (r *run) withRules(workloads []*workload) []*workload {
	for _, w := range workloads {
		w.relaxations = r.relaxations(w.required)
	}
	r.study(workloads)
	return r.tieTogether(workloads)
}

// byPriority groups workloads, the highest priority first.
func byPriority(workloads []*workload) (bands [][]*workload) {
	of := map[int32][]*workload{}
	for _, w := range workloads {
		of[w.priority()] = append(of[w.priority()], w)
	}
	for _, priority := range slices.Backward(slices.Sorted(maps.Keys(of))) {
		bands = append(bands, of[priority])
	}
	return bands
}

// placeAll places each workload under the strictest of its rules that it can, or gives up on it.
func (r *run) placeAll(workloads []*workload) {
	for len(workloads) > 0 {
		before := countPods(workloads)
		r.place(workloads)
		// A pod that has an affinity is tried again for as long as the pod that it follows may still be placed.
		unsettled := countPods(workloads) < before || slices.ContainsFunc(workloads, func(w *workload) bool { return !w.done() && len(w.relaxations) > 1 })
		workloads = slices.DeleteFunc(workloads, func(w *workload) bool {
			waits := unsettled && !w.done() && len(w.relaxations) == 1 && len(w.required.affinity) > 0
			return !waits && r.relax(w)
		})
	}
}

// placePlannedPods gives the machines in flight the pods that they were launched for. Where a doubt would buy a second
// machine, a pod that does not fit is only marked. If Bindable refuses it, it is planned afresh once the Node is open.
func (r *run) placePlannedPods(workloads []*workload) {
	byShape := map[string]*workload{}
	for _, w := range workloads {
		byShape[w.shape.key] = w
	}
	for _, h := range r.hosts {
		if h.machine == nil || !r.isRoom(h) {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(h.machine.Planned)) {
			if w := byShape[key]; w != nil {
				suits := w.required.suits(h) == ""
				for range min(h.lacks(h.machine.Planned, w.shape), len(w.pods)) {
					switch {
					case suits && covers(&h.free, &w.shape.requests):
						r.add(h, w.takeFor(h.machine))
					case r.NoLaunch:
					case suits && h.machine.Initialized && w.pods[0].Spec.NodeName != "": // other pods have taken the room, so the leaving pod is planned afresh
					default:
						p := w.takeFor(h.machine)
						r.add(h, p)
						r.misfits[p] = true
					}
				}
			}
		}
	}
}

// settled reports whether there is nothing to place of a workload. It gives up on one that no machine can help.
func (r *run) settled(w *workload) bool {
	if len(w.shape.spec.ResourceClaims) > 0 {
		r.giveUp(w, state.Reasonf(Unsupported, "it has resourceClaims, and only kube-scheduler knows which machines meet them: use a static pool, or request the devices as resources"))
	} else if why := w.required.volumes.problem; why.Code != "" {
		r.giveUp(w, why)
	}
	return w.done()
}

func (r *run) giveUp(w *workload, why state.Reason) {
	for !w.done() {
		r.unplaced = append(r.unplaced, Unplaced{w.take(), why})
	}
}

// place places what it can under the rules in force.
func (r *run) place(workloads []*workload) {
	if r.Scatter {
		r.scatter(workloads)
	}
	for _, group := range byGroup(slices.SortedStableFunc(slices.Values(workloads), largerFirst)) {
		untilStuck(group, r.fillRoom)
	}
	for _, turn := range provisioning.Turns(r.tx, r.poolNames()) {
		if workloads = slices.DeleteFunc(slices.Clone(workloads), (*workload).done); len(workloads) == 0 {
			return
		}
		r.launchIn(r.poolOf(turn.Pool, r.mentions), turn.PrepaidOnly, workloads)
	}
}

// relax moves a workload on to its next rules, and reports whether it is finished with.
func (r *run) relax(w *workload) bool {
	if len(w.relaxations) == 1 && !w.done() {
		r.giveUp(w, r.explain(w))
	}
	w.relaxations = w.relaxations[1:]
	return w.done()
}

func (r *run) poolNames() []string {
	if r.NoLaunch {
		return nil
	}
	return slices.DeleteFunc(r.tx.PodPools(), func(pool string) bool { return r.tx.WeightOf(pool) < r.MinWeight })
}

// launchable returns the kinds of machine that some pool could launch now.
func (r *run) launchable() (hosts []*host) {
	for _, name := range r.tx.PodPools() {
		for _, k := range r.poolOf(name, r.mentions).kinds {
			if slices.ContainsFunc(k.offerings, func(o *provisioning.Offering) bool { return o.Available }) {
				hosts = append(hosts, &k.host)
			}
		}
	}
	return hosts
}

func (s *Scheduler) demand(pool string, requirements []api.Requirement) provisioning.Demand {
	return provisioning.Demand{Pool: pool, Owner: state.OwnedByPods, HeadOf: s.input.HeadOf, History: s.input.History, Requirements: requirements}
}
