package audit

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/specdiff"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// noPool is the pool and the class of the Nodes that are in none of ours, which need one to be priced. No object can have this name.
const noPool = "(none)"

// setup is the configuration that the simulations start from.
type setup struct {
	// manifests is ordered by kind and name. pools holds those of them, but for noPool.
	manifests []api.Manifest
	pools     []*api.NodePool
	// assumed is set if the one pool is not the user's. migrates is set if no Node is in a pool yet.
	assumed, migrates bool
	// pinned holds the labels by which the pods of an assumed pool keep to the kind of Node that they have today.
	pinned []string
	// zones holds the ID of each that has a Node. publicClasses names the classes whose Nodes have public addresses.
	zones         map[string]string
	publicClasses map[string]bool
}

// setUp chooses the pools, and puts each machine in one.
func (a *auditor) setUp(machines []*machine) {
	objects := maps.Clone(a.stored)
	maps.Copy(objects, a.typed)
	add := func(m api.Manifest) { objects[m.Ref()] = m }
	a.zones, a.publicClasses = map[string]string{}, map[string]bool{}
	for _, m := range machines {
		a.zones[m.claim.Zone()] = cmp.Or(m.claim.Labels[requirement.ZoneID], a.zones[m.claim.Zone()])
	}
	isPool := func(ref api.Ref) bool { return ref.Kind == api.KindNodePool }
	if !slices.ContainsFunc(slices.Collect(maps.Keys(objects)), isPool) && !slices.ContainsFunc(a.unsupported, func(u Unsupported) bool { return isPool(u.Ref) }) {
		add(a.assumePool(machines))
	}
	for _, m := range sortedManifests(objects) {
		if pool, ok := m.(*api.NodePool); ok {
			a.pools = append(a.pools, pool)
			if class := (api.Ref{Kind: api.KindNodeClass, Name: pool.Spec.Template.Spec.NodeClassRef.Name}); objects[class] == nil {
				add(a.assumeClass(class.Name, machines))
			}
		}
	}
	outside := GettingStartedPool(noPool, nil, nil)
	outside.Metadata = api.ObjectMeta{Name: noPool, Annotations: map[string]string{api.AnnotationPods: "false"}}
	add(outside)
	add(GettingStartedClass(noPool))
	a.manifests = sortedManifests(objects)
	a.assignPools(machines)
}

func (s *setup) hourlyCommitment() (total api.Price) {
	for _, m := range s.manifests {
		if pricing, ok := m.(*api.Pricing); ok {
			for _, c := range pricing.Spec.Commitments {
				total += c.HourlyCommitment
			}
		}
	}
	return total
}

func sortedManifests(objects map[api.Ref]api.Manifest) []api.Manifest {
	return slices.SortedFunc(maps.Values(objects), func(x, y api.Manifest) int { return cmp.Compare(x.Ref().String(), y.Ref().String()) })
}

// assignPools leaves the Nodes of node groups out of the pools, unless all are such. The pools are then what the cluster would move to.
func (a *auditor) assignPools(machines []*machine) {
	labelledPool := func(m *machine) *api.NodePool {
		i := slices.IndexFunc(a.pools, func(p *api.NodePool) bool { return p.Metadata.Name == m.claim.Labels[requirement.NodePool] })
		if i < 0 || a.assumed || m.isAutoMode() {
			return nil
		}
		return a.pools[i]
	}
	hasPools := slices.ContainsFunc(slices.Collect(maps.Keys(a.stored)), func(ref api.Ref) bool { return ref.Kind == api.KindNodePool })
	a.migrates = a.firstPool() != nil && !hasPools && !slices.ContainsFunc(machines, func(m *machine) bool { return labelledPool(m) != nil })
	outside := 0
	for _, m := range machines {
		c, pool := m.claim, labelledPool(m)
		if pool == nil {
			a.priceExtras(m)
		} else {
			c.Drift = driftFrom(pool, c)
		}
		if a.migrates {
			pool = a.firstPool()
		}
		if pool == nil {
			c.Pool, c.Owner = noPool, state.OwnedByRequest // whose machines are never moved
			outside++
			continue
		}
		join(c, pool)
		a.publicClasses[c.Class()] = a.publicClasses[c.Class()] || a.public[c.ID]
	}
	if outside > 0 {
		a.notef("%s outside the NodePools, as in a node group, would stay.", plural.Count(outside, "Node"))
	}
	if a.migrates && len(machines) > 0 {
		a.notef("Only Karpenter's Nodes can be taken over in place, so moving to Fleetwright would evict every pod once.")
	}
	if slices.ContainsFunc(machines, (*machine).isAutoMode) {
		a.notef("Auto Mode's fee for each Node is not in these prices.")
	}
}

// poolOf returns that of a machine which is in one.
func (a *auditor) poolOf(m *machine) *api.NodePool {
	return a.pools[slices.IndexFunc(a.pools, func(p *api.NodePool) bool { return p.Metadata.Name == m.claim.Pool })]
}

// firstPool returns the one that would take the Nodes of node groups, or nil.
func (a *auditor) firstPool() (first *api.NodePool) {
	weight := func(p *api.NodePool) int { return *cmp.Or(p.Spec.Weight, new(int)) }
	for _, p := range a.pools {
		if servesPods(p) && len(p.Spec.Template.Spec.Taints) == 0 && (first == nil || weight(p) >= weight(first)) {
			first = p
		}
	}
	return first
}

func servesPods(p *api.NodePool) bool {
	return p.Spec.Replicas == nil && p.Metadata.Annotations[api.AnnotationPods] != "false"
}

func join(c *state.NodeClaim, pool *api.NodePool) {
	c.Pool, c.Owner, c.Spec.NodeClassRef = pool.Metadata.Name, state.OwnedByPods, pool.Spec.Template.Spec.NodeClassRef
	if pool.Spec.Replicas != nil {
		c.Owner = state.OwnedByStaticPool
	}
}

// priceExtras does for a machine of no class what a class would.
func (a *auditor) priceExtras(m *machine) {
	rates, c := &a.Catalog.Rates, m.claim
	c.Extras.Disks = rates.Disks(&api.NodeClassSpec{BlockDeviceMappings: rootDisk(a.diskGiB(m))}, &api.AMI{})
	if a.public[c.ID] {
		c.Extras.PublicAddress = rates.PublicAddress
	}
	if c.Labels[requirement.OS] == amifamily.Windows {
		c.Extras.License = rates.Licenses[api.WindowsLicense][c.Labels[requirement.InstanceType]]
	}
}

// driftFrom finds a machine that its pool no longer allows, as after an edit in one of the user's files.
func driftFrom(pool *api.NodePool, c *state.NodeClaim) state.Drift {
	for _, r := range requirement.Join(pool.Spec.Template.Spec.Requirements) {
		if value, present := c.Labels[r.Key]; present && !requirement.Accepts(r, value, true) {
			return state.Drift{Reason: "RequirementsDrifted", Message: requirement.Describe(r), Since: c.Launched}
		}
	}
	return state.Drift{}
}

// begin returns a transaction that holds the configuration, with an edit of each pool, and counts some machines.
func (a *auditor) begin(now time.Time, edit func(*api.NodePool), machines []*machine) *state.Txn {
	tx := state.NewTxn(nil, now)
	tx.PodsOn = true
	for _, m := range a.manifests {
		if pool, ok := m.(*api.NodePool); ok && edit != nil && pool.Metadata.Name != noPool {
			edited := *pool
			edit(&edited)
			m = &edited
		}
		options := state.ApplyOptions{Sent: state.Sent{Time: now}, UID: m.Ref().String()}
		_ = tx.Apply(manifest.Document{Manifest: m}, options, specdiff.Current()) // only an update can be refused
	}
	for _, class := range tx.AllClasses() {
		for _, s := range a.statuses[class.Name].Subnets {
			class.Status.Subnets = append(class.Status.Subnets, api.Subnet{ID: s.ID, Zone: s.Zone, ZoneID: s.ZoneID})
		}
		for _, image := range a.statuses[class.Name].AMIs {
			class.Status.AMIs = append(class.Status.AMIs, api.AMI{ID: image.ID, Name: image.Name, Requirements: image.Requirements})
		}
		AssumeResolved(class, a.zones, now)
		for i := range class.Status.Subnets {
			class.Status.Subnets[i].MapPublicIPOnLaunch = a.publicClasses[class.Name]
		}
	}
	for _, pool := range tx.AllPools() {
		pool.Checked = tx.ConfigVersionOf(pool)
	}
	tx.RecordOverlayCheck(a.planner.OverlayConflicts(tx))
	for _, m := range machines {
		tx.AssumeRunning(m.claim)
	}
	return tx
}
