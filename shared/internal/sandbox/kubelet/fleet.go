// Package kubelet plays the kubelet of every simulated machine, and AWS's cloud controller, against a real or a
// simulated API server. It runs no containers, and mounts nothing.
package kubelet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

// Settings are the machines' moods.
type Settings struct {
	// Boot is the time from running to registering, Network from then to Ready, and Devices from then to having any.
	Boot, Network, Devices time.Duration
	// PodStart is the time from binding to running, and PodStop the time that a pod takes to end, within its grace period.
	// A pod's probes add to the first, and its preStop sleep to the second.
	PodStart, PodStop time.Duration
	// NoJoin keeps the machines that boot from registering, as a missing access entry does.
	NoJoin bool
}

// nodeOutlives is about how long a Node outlives its machine: it must turn NotReady before the cloud controller looks.
const nodeOutlives = time.Minute

// Fleet is the kubelets of one account's machines. It acts only in Step, and is safe for concurrent use.
type Fleet struct {
	client    *kube.Client
	ec2       *ec2sim.Service
	cluster   string
	heartbeat func(node string, on bool)

	// observed has a lock of its own, since a step's calls can lead straight to Observe.
	observed struct {
		sync.Mutex
		pods []observation
	}
	// beating holds the UID of each Node that has a heartbeat, by name. A long step must not hold their leases up.
	beating sync.Map

	mu       sync.Mutex
	settings Settings
	// changes is EC2's count when its instances were last read.
	changes  uint64
	seen     map[string]bool
	machines []*machine
	pods     map[types.UID]*pod
	arrivals int
	refusals []Refusal
}

type stage int

const (
	booting stage = iota
	registered
	ready
	complete
	// off is a machine that no longer runs, and gone one that EC2 has terminated.
	off
	gone
)

type machine struct {
	host     ec2sim.Host
	settings settings
	stage    stage
	// due is when the next stage begins, and zero if there is none.
	due time.Time
	// node is nil until it has registered.
	node    *corev1.Node
	crashed bool
}

func (m *machine) serving() bool { return m.node != nil && m.stage < off && !m.crashed }

// NewFleet returns kubelets for the machines whose boot data names a cluster. Heartbeat is told when a Node's starts or stops.
func NewFleet(client *kube.Client, ec2 *ec2sim.Service, cluster string, heartbeat func(node string, on bool)) *Fleet {
	return &Fleet{
		client: client, ec2: ec2, cluster: cluster, heartbeat: heartbeat, seen: map[string]bool{}, pods: map[types.UID]*pod{},
		settings: Settings{Boot: time.Second, Network: time.Second, Devices: time.Second, PodStart: time.Second, PodStop: time.Second},
	}
}

func (f *Fleet) lock() (unlock func()) {
	f.mu.Lock()
	return f.mu.Unlock
}

func (f *Fleet) setHeartbeat(node *corev1.Node, on bool) {
	if on {
		f.beating.Store(node.Name, node.UID)
	} else {
		f.beating.Delete(node.Name)
	}
	f.heartbeat(node.Name, on)
}

// Configure changes the settings, for the steps that are not yet timed.
func (f *Fleet) Configure(change func(*Settings)) {
	defer f.lock()()
	change(&f.settings)
}

// Crash ends a machine's kubelet for good, while the machine goes on running. It reports whether there was one.
func (f *Fleet) Crash(instanceID string) bool {
	defer f.lock()()
	i := slices.IndexFunc(f.machines, func(m *machine) bool { return m.host.ID == instanceID && m.serving() })
	if i >= 0 {
		m := f.machines[i]
		m.crashed, m.due = true, time.Time{}
		f.setHeartbeat(m.node, false)
	}
	return i >= 0
}

// Step does all that is due. What fails is tried again at the next.
func (f *Fleet) Step(ctx context.Context) (err error) {
	defer f.lock()()
	f.readInstances()
	for _, m := range f.machines {
		for !m.due.IsZero() && !time.Now().Before(m.due) {
			if failure := f.advance(ctx, m); failure != nil {
				err = errors.Join(err, fmt.Errorf("the Node of %s: %w", m.host.ID, failure))
				break
			}
		}
	}
	f.machines = slices.DeleteFunc(f.machines, func(m *machine) bool { return m.stage == gone && m.due.IsZero() })
	return errors.Join(err, f.syncPods(ctx))
}

// NextDue returns when Step next has work.
func (f *Fleet) NextDue() (due time.Time, found bool) {
	defer f.lock()()
	f.observed.Lock()
	defer f.observed.Unlock()
	if len(f.observed.pods) > 0 {
		return time.Now(), true
	}
	consider := func(at time.Time) {
		if !at.IsZero() && (!found || at.Before(due)) {
			due, found = at, true
		}
	}
	for _, m := range f.machines {
		consider(m.due)
	}
	for p := range maps.Values(f.pods) {
		consider(p.due)
	}
	return due, found
}

func (f *Fleet) readInstances() {
	changes := f.ec2.Changes()
	if changes == f.changes {
		return
	}
	f.changes = changes
	states := map[string]ec2sim.State{}
	for _, instance := range f.ec2.Instances() {
		states[instance.ID] = instance.State
		if instance.State == ec2sim.Running && !f.seen[instance.ID] {
			f.seen[instance.ID] = true
			host := f.ec2.Host(instance.ID)
			if s := readBootData(host.UserData); s.cluster == f.cluster && !f.settings.NoJoin {
				f.machines = append(f.machines, &machine{host: host, settings: s, due: time.Now().Add(f.settings.Boot)})
			}
		}
	}
	for _, m := range f.machines {
		if states[m.host.ID] != ec2sim.Running && m.stage < off {
			if m.serving() {
				f.setHeartbeat(m.node, false)
			}
			m.stage, m.due = off, time.Time{}
		}
		if states[m.host.ID] == ec2sim.Terminated && m.stage == off {
			m.stage, m.due = gone, time.Now().Add(nodeOutlives)
		}
	}
}

// advance takes a machine to its next stage.
func (f *Fleet) advance(ctx context.Context, m *machine) error {
	switch m.stage {
	case booting:
		node := &corev1.Node{}
		if err := f.client.Send(ctx, http.MethodPost, string(kube.Nodes), runtime.ContentTypeJSON, newNode(&m.host, &m.settings)).Into(node); err != nil {
			return f.refused(m, err)
		}
		f.setHeartbeat(node, true)
		f.inheritPods(node.Name)
		m.node, m.stage, m.due = node, registered, time.Now().Add(f.settings.Network)
	case registered:
		if _, err := f.client.UpdateNode(ctx, m.node, func(node *corev1.Node) { initialize(node, &m.host) }); err != nil {
			return err
		}
		m.node.Status.Conditions = readyCondition(corev1.ConditionTrue, "KubeletReady")
		if err := f.postStatus(ctx, m.node); err != nil {
			return err
		}
		m.stage, m.due = ready, time.Now().Add(f.settings.Devices)
	case ready:
		status := &m.node.Status
		status.Capacity, status.Allocatable = withDevices(status.Capacity, &m.host), withDevices(status.Allocatable, &m.host)
		if err := f.postStatus(ctx, m.node); err != nil {
			return err
		}
		m.stage, m.due = complete, time.Time{}
	case gone:
		if m.node != nil {
			if err := f.client.DeleteNode(ctx, m.node); err != nil {
				return err
			}
		}
		m.due = time.Time{}
	}
	return nil
}

// refused lets a machine wait for the Node of an earlier one, which had its address and so its name, to go.
func (f *Fleet) refused(m *machine, err error) error {
	if apierrors.IsAlreadyExists(err) {
		m.due = time.Now().Add(7 * time.Second) // kubelet's longest wait between attempts
		return nil
	}
	return err
}

// postStatus succeeds if the Node has been deleted, since kubelet registers only once.
func (f *Fleet) postStatus(ctx context.Context, node *corev1.Node) error {
	patch := struct {
		Status corev1.NodeStatus `json:"status"`
	}{node.Status}
	err := f.client.Send(ctx, http.MethodPatch, kube.NodePath(node.Name)+"/status", string(types.MergePatchType), patch).Error()
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
