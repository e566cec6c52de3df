// Package kubesim is a Kubernetes control plane in memory, for tests that cannot afford a real one.
//
// Its API server serves the calls that Fleetwright and a kubelet make. Its scheduler and controllers act only in Step,
// and are simpler than the real ones: they know Deployments and their ReplicaSets, DaemonSets and disruption budgets, and never preempt.
// It reads the real clock and draws nothing at random, so under testing/synctest it replays exactly.
package kubesim

import (
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Cluster is the control plane. It is an http.Handler, and safe for concurrent use.
type Cluster struct {
	mu     sync.Mutex
	tables map[*kind]*table
	index  index
	// hosts holds what the scheduler has worked out of each Node, until it or one of its pods changes.
	hosts map[string]*host
	// version counts writes, and serial the names and UIDs that have been drawn.
	version, serial uint64
	// written is closed, and replaced, at each write.
	written chan struct{}
	// continuations holds the lists that have more pages.
	continuations map[string]continuation
	stalled       bool
	// onWrite, if set, sees each write while the lock is held.
	onWrite func(before, after Object)

	// stepped is the version that the controllers last saw, and due when they must run again regardless.
	stepped   uint64
	due       time.Time
	scheduler bool
	// silent holds when each Node's heartbeat stopped, and orphaned when each pod's Node was first missed.
	silent   map[string]time.Time
	orphaned map[types.UID]time.Time
	// overQuota holds the Deployments that a ResourceQuota has kept from making a pod. They try again at each step.
	overQuota []group
}

// New returns a cluster that has the namespaces default and kube-system, and nothing else.
func New() *Cluster {
	c := &Cluster{
		tables: map[*kind]*table{}, written: make(chan struct{}), continuations: map[string]continuation{},
		index: index{pods: map[group]map[string]*corev1.Pod{}, written: map[group]uint64{}}, hosts: map[string]*host{},
		scheduler: true, silent: map[string]time.Time{},
	}
	for _, k := range kinds {
		c.tables[k] = newTable()
	}
	for _, name := range []string{metav1.NamespaceDefault, metav1.NamespaceSystem} {
		c.add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	return c
}

func (c *Cluster) lock() (unlock func()) {
	c.mu.Lock()
	return c.mu.Unlock
}

// Step runs the controllers and the scheduler until they have nothing left to do now.
func (c *Cluster) Step() {
	defer c.lock()()
	for c.stepped != c.version || !c.due.IsZero() && !time.Now().Before(c.due) {
		c.index.forget(c.stepped)
		c.stepped, c.due = c.version, time.Time{}
		c.monitorNodes()
		c.collectPods()
		c.syncDaemonSets()
		c.claimPods()
		c.syncDeployments()
		c.syncBudgets()
		if c.scheduler {
			c.schedule()
		}
	}
}

// NextDue returns when Step next has work.
func (c *Cluster) NextDue() (time.Time, bool) {
	defer c.lock()()
	if c.stepped != c.version {
		return time.Now(), true
	}
	return c.due, !c.due.IsZero()
}

// reached reports whether a time has come. If not, the controllers run again when it does.
func (c *Cluster) reached(at time.Time) bool {
	if !time.Now().Before(at) {
		return true
	}
	if c.due.IsZero() || at.Before(c.due) {
		c.due = at
	}
	return false
}

// RunScheduler turns the scheduler on or off. While it is off, pods are neither bound nor marked unschedulable.
func (c *Cluster) RunScheduler(on bool) {
	defer c.lock()()
	c.scheduler, c.due = on, time.Now()
}

// SetHeartbeat stops or resumes the heartbeat of a Node. A new Node has one.
func (c *Cluster) SetHeartbeat(node string, on bool) {
	defer c.lock()()
	delete(c.silent, node)
	if !on {
		c.silent[node], c.due = time.Now(), time.Now()
	}
}

// StallWatches makes watches stay open and deliver nothing, as those of a lagging server do. Lists stay consistent.
func (c *Cluster) StallWatches(on bool) {
	defer c.lock()()
	c.stalled = on
	c.notify()
}

// Compact forgets all history, so that a watch from an earlier version, or the next page of a list, has expired.
func (c *Cluster) Compact() {
	defer c.lock()()
	for _, t := range c.tables {
		t.history, t.forgotten = nil, c.version
	}
	clear(c.continuations)
	c.notify()
}

// Version returns a number that rises with every write.
func (c *Cluster) Version() uint64 {
	defer c.lock()()
	return c.version
}

// now has the precision of the API's timestamps.
func now() metav1.Time { return metav1.NewTime(time.Now().Truncate(time.Second)) }
