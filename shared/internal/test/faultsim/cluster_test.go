package faultsim

import (
	"cmp"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
)

// disruptedTaint is on a Node that a move has chosen, or that is being drained.
const disruptedTaint = "karpenter.sh/disrupted"

// cluster is the deployment's Kubernetes cluster, and all that the test knows about it.
type cluster struct {
	*kubesim.EKS
	// pool is the one that users edit. After a rename, the deleted one is among the deployment's too.
	pool *pool
	apps []*app
	// daemonMillicores totals the DaemonSets' requests, by name.
	daemonMillicores map[string]int64

	// version is the cluster's when it was last looked at.
	version uint64
	// pods holds every pod that an app has had, oldest first.
	pods  []*pod
	byUID map[types.UID]*pod
	// firstMachine holds, by name, the machine that each pod was bound to, DaemonSets' too.
	firstMachine   map[string]*machine
	refusalsJudged int
	// daemonSetAdded is when the last one was. racedDaemonSet names the Nodes that a worker had read by then, and has bound a pod to since.
	daemonSetAdded time.Time
	racedDaemonSet map[string]bool
	// members holds, by instance id, what has become of each machine in the cluster.
	members map[string]*member
	// rooms holds each state that the room for pods has been in, oldest first.
	rooms []room
	// spares is the same for the pods that apps can spare. mend, if set, ends what keeps successors from starting.
	spares []spares
	mend   func()

	clusterFaults
	// undone holds the times at which the bus has told of a move that was undone.
	undone []time.Time
	// moves holds the stage of each move, by id. moveStage is that of the last to change.
	moves     map[string]counter
	moveStage counter
	// changed is when a machine was last launched or ended, or a pod evicted.
	changed time.Time
	// watcher is not among the deployment's functions, as it is never idle. watched is when it was last started.
	watcher *function
	watched time.Time
}

// pod is an app's pod as last seen.
type pod struct {
	*corev1.Pod
	app *app
	// machine is nil until it is bound. It is not boundTo if a later machine has taken over the name of its Node.
	machine, boundTo *machine
	// Each is zero until it happens. A pod is leaving from when it is deleted, and gone once it has ended.
	created, bound, protected, leaving, gone time.Time
	// deleted is when a worker deleted it, or shortened its grace period.
	deleted time.Time
	// released is when a worker took it from its ReplicaSet, unless it has been given back.
	released time.Time
	// moved is set if it was evicted for price or drift.
	moved bool
}

// member is a machine's life as a Node. Each time is zero until it happens.
type member struct {
	// ready and opened are when its Node was first Ready, and first open to kube-scheduler.
	ready, opened time.Time
	// used is when it got its first pod, and chosen when a move first named it.
	used, chosen time.Time
	// stuck is when its drain was found to be held up for good.
	stuck time.Time
	// crowded is when its Node was first seen with pods that were bound to an earlier Node of that name, and take its room.
	crowded time.Time
	// protected and unprotected are when a user gave its Node do-not-disrupt, and took that away.
	protected, unprotected time.Time
	// handedBackDraining is set if we left its NodeClaim deleted, for Karpenter or a later takeover to finish.
	handedBackDraining bool
	// plannedPods counts by shape those that it was launched for: none, for a standby. adoptedFor has those that a standby was adopted for.
	plannedPods, adoptedFor map[string]int
}

// playCluster is the scenario with pods on.
func (w *world) playCluster() {
	w.cluster = &cluster{
		EKS: kubesim.Attach(w.cloud), byUID: map[types.UID]*pod{}, daemonMillicores: map[string]int64{},
		firstMachine: map[string]*machine{}, members: map[string]*member{}, moves: map[string]counter{}, racedDaemonSet: map[string]bool{},
	}
	s := w.deploy("demo")
	w.cluster.watcher = w.newFunction(s, "watcher")
	w.sweep()
	w.runWithFaults(w.drawClusterWorkload(s))
	w.stopClusterFaults()
	w.mendSuccessors()
	w.checkExpiry(s)
	w.checkStuckDrain(s)
	w.removeObstacles(s)
	w.liftLimitForDrain(s)
	w.checkPodsStartPromptly(s)
	w.liftLimitForDrain(s) // for the pods that have only started now
	w.settleWith(func() { w.liftLimitForDrain(s) })
	if w.chance(0.3) {
		for _, a := range w.cluster.apps {
			w.deleteApp(a)
		}
		w.deleteEverything()
	}
	w.checkEndings()
	w.checkLaunchedOnce()
	w.checkCost()
}

func (w *world) podPools() []*pool {
	return those(w.stacks[0].pools, func(p *pool) bool { return p.forPods })
}

func (w *world) podMachines() []*machine {
	return those(w.machines, func(m *machine) bool { return m.stack != nil && m.pool.forPods })
}

func (c *cluster) member(m *machine) *member {
	if c.members[m.ID] == nil {
		c.members[m.ID] = &member{}
	}
	return c.members[m.ID]
}

// machineOf returns nil for a Node that is not ours.
func (w *world) machineOf(n *corev1.Node) *machine {
	return find(w.machines, func(m *machine) bool { return m.stack != nil && m.ID == path.Base(n.Spec.ProviderID) })
}

func (c *cluster) nodeOf(m *machine) *corev1.Node {
	return find(c.Nodes(), func(n *corev1.Node) bool { return path.Base(n.Spec.ProviderID) == m.ID })
}

// podsOn returns the pods that are on a machine now.
func (c *cluster) podsOn(m *machine) []*pod {
	return those(c.pods, func(p *pod) bool { return p.machine == m && p.gone.IsZero() })
}

func hasTaint(n *corev1.Node, key string) bool {
	return slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}

func isReady(n *corev1.Node) bool {
	return slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// observeCluster takes in what has changed in the cluster since it last looked.
func (w *world) observeCluster() {
	c := w.cluster
	if c == nil || c.Version() == c.version {
		return
	}
	c.version = c.Version()
	machines := map[string]*machine{}
	for _, n := range c.Nodes() {
		if m := w.machineOf(n); m != nil {
			machines[n.Name] = m
			w.observeNode(m, n)
		}
	}
	present := map[types.UID]bool{}
	for _, p := range c.Pods() {
		present[p.UID] = true
		w.observePod(p, machines[p.Spec.NodeName])
		if m := machines[p.Spec.NodeName]; m != nil && boundBefore(p, m.Launched) {
			note(&c.member(m).crowded)
		}
		if p.Spec.NodeName != "" {
			c.firstMachine[p.Name] = cmp.Or(c.firstMachine[p.Name], machines[p.Spec.NodeName])
		}
	}
	for _, p := range c.pods {
		if !present[p.UID] {
			note(&p.leaving)
			note(&p.gone)
		}
	}
	c.observeRoom(machines)
	w.observeSpares()
	refusals := c.Kubelets.Refusals()
	for _, r := range refusals[c.refusalsJudged:] {
		// A pod that was bound to an earlier Node of that name was not meant for this one.
		if first := c.firstMachine[r.Pod]; (first == nil || first == machines[r.Node]) && !c.racedDaemonSet[r.Node] {
			w.fail(boundWhereItFits, "the kubelet of %s refused pod %s: %s", r.Node, r.Pod, r.Reason)
		}
	}
	c.refusalsJudged = len(refusals)
}

func (w *world) observeNode(m *machine, n *corev1.Node) {
	member := w.cluster.member(m)
	first := func(at *time.Time, holds bool, what string) {
		if holds && at.IsZero() {
			note(at)
			w.log("Node %s of %s is %s", n.Name, m.ID, what)
		}
	}
	first(&member.ready, isReady(n), "Ready")
	first(&member.opened, !member.ready.IsZero() && !hasTaint(n, api.TaintUnbound), "open")
	if m.pool.static && len(m.ready) == 0 && isReady(n) {
		m.ready = copies{{sent: time.Now()}} // its Node stands for its Signal
	}
}

func (w *world) observePod(now *corev1.Pod, on *machine) {
	c := w.cluster
	p := c.byUID[now.UID]
	if p == nil {
		a := find(c.apps, func(a *app) bool { return a.name == now.Labels[appLabel] })
		if a == nil {
			return // a DaemonSet's
		}
		p = &pod{app: a, created: time.Now()}
		c.pods, c.byUID[now.UID] = append(c.pods, p), p
		w.log("pod %s is created", now.Name)
	}
	p.Pod = now
	if now.Spec.NodeName != "" && p.bound.IsZero() {
		p.bound, p.boundTo = time.Now(), on
		w.log("pod %s is bound to %s", now.Name, now.Spec.NodeName)
		if on != nil {
			note(&c.member(on).used)
		}
	}
	p.machine = cmp.Or(on, p.machine)
	if now.Annotations[doNotDisrupt] == "" {
		p.protected = time.Time{}
	} else {
		note(&p.protected)
	}
	if now.DeletionTimestamp != nil {
		note(&p.leaving)
	}
}

func boundBefore(p *corev1.Pod, t time.Time) bool {
	return slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.LastTransitionTime.Time.Before(t)
	})
}

// hearOfMove follows a move through its stages, and has users and EC2 interfere with it.
func (w *world) hearOfMove(s *stack, what api.EventType, move api.Move) {
	c := w.cluster
	w.log("move %.8s of %v: %s: %s", move.ID, move.Machines, move.Reason, move.Message)
	if _, known := c.moves[move.ID]; !known {
		w.tally[movesByReason[move.Reason]]++
		w.tally.countIf(movesWithReplacements, move.Replacements > 0)
	}
	for _, m := range those(w.machines, func(m *machine) bool { return slices.Contains(move.Machines, m.ID) }) {
		c.member(m).chosen = earliest(c.member(m).chosen, move.Started)
	}
	c.moveStage = map[api.EventType]counter{api.MoveStarted: crashesAfterTaint, api.MoveDraining: crashesInDrain, api.MoveUndone: crashesAfterUndo}[what]
	c.moves[move.ID] = c.moveStage
	if what == api.MoveUndone {
		w.tally[movesUndone]++
		c.undone = append(c.undone, time.Now())
	}
	if w.strikes(0.5) {
		w.after(w.span(50*time.Millisecond, 30*time.Second), func() { w.interfere(s) })
	}
	if w.strikes(0.35) {
		at := oneOf(w.dice, "TransactWriteItems", "TransactWriteItems", "CreateFleet", "/nodes/", "/pods/", "/eviction", "/binding")
		w.after(maybe(w.dice, 0.5, w.span(10*time.Millisecond, 30*time.Second)), func() { c.crashAt = at })
	}
}

// noteLaunch is told of each launch for pods. checkLaunchedOnce judges it later.
func (c *cluster) noteLaunch() {
	c.changed = time.Now()
	if c.moveStage == crashesAfterTaint {
		c.moveStage = crashesAfterLaunch
	}
}

// hearOfMember takes in an event about a machine for pods.
func (w *world) hearOfMember(m *machine, what api.EventType, planned map[string]int) {
	c := w.cluster
	switch what {
	case api.NodeClaimLaunched:
		c.member(m).plannedPods = planned
	case api.NodeClaimAdopted:
		w.tally[adoptionsByPods]++
		c.member(m).adoptedFor = planned
	case api.NodeClaimHandedBack:
		c.member(m).handedBackDraining = !m.draining.IsZero()
	case api.NodeClaimDraining:
		w.checkDrainReason(m)
	case api.NodeClaimTerminated:
		c.changed = time.Now()
		if m.movedByChoice() || m.drainReason == "Unwanted" {
			c.moveStage = ""
		}
	}
}
