package faultsim

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/account"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

const (
	// secret is in each class's user data, so it must be in no event.
	secret  = "hunter2"
	teamTag = "team"
)

// class is a class's history.
type class struct {
	name string
	// reserves selects the account's capacity reservations.
	reserves bool
	history[classSpec]
}

// classSpec is what edits of a class vary. Disk and role replace machines, and team is a tag.
type classSpec struct{ disk, role, team int }

func (c classSpec) shape() int { return c.disk*2 + c.role }

func (cl *class) manifest(c classSpec) api.Manifest {
	reservations := ""
	if cl.reserves {
		reservations = "capacityReservationSelectorTerms: [{tags: {for: fleetwright}}], "
	}
	return parse(api.KindNodeClass, cl.name, fmt.Sprintf(`{%srole: %s, amiSelectorTerms: [{alias: al2023@latest}],
  subnetSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}], securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}],
  blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: %dGi}}], tags: {%s: "%d"}, userData: "#!/bin/sh\necho %s"}`,
		reservations, []string{account.NodeRole, secondRole}[c.role], 20+c.disk, teamTag, c.team, secret))
}

func parse(kind api.Kind, name, spec string) api.Manifest {
	return read(fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s}\nspec: %s\n", kind.APIVersion(), kind, name, spec))
}

func read(text string) api.Manifest {
	return must(manifest.Read("simulation", []byte(text)))[0].Manifest
}

// pool is a pool's history. What no edit changes is kept beside it, so the checks know it of every machine.
type pool struct {
	name   string
	class  *class
	static bool
	// forPods is set on a pool that serves the cluster.
	forPods          bool
	consolidateAfter time.Duration
	// keepsStandby is set if edits vary its standby count.
	keepsStandby bool
	// minTypes is the pool's minValues for instance types. closedUntil is the end of a window in which its budget is zero.
	minTypes    int
	closedUntil time.Time
	// padding fills the template's annotations to near their limit.
	padding string
	// Each is zero if unset.
	readyTimeout, grace, expireAfter time.Duration
	capacityTypes                    []string
	history[poolSpec]
	// pauses counts those that failed boots have caused, and resumes is when the last is over at the latest.
	pauses  int
	resumes time.Time
}

func (p *pool) String() string { return "pool " + p.name }

// poolSpec is what edits of a pool vary.
type poolSpec struct {
	// limit caps the resource limited, if there is one.
	limited *resource
	limit   int64
	// label replaces machines.
	label    int
	replicas int
	replace  bool
	standby  int
	// quota is the label by which one selects the pool.
	quota string
	// longLived raises expireAfter for new machines, since those that live a few minutes never come to rest.
	longLived bool
	// deletedNow is set on a Delete that drains the pool's Nodes at once.
	deletedNow bool
	// budget is a count or, if percent is set, a percentage.
	budget  int
	percent bool
}

// allowed is how many machines a roll may disrupt at once.
func (s poolSpec) allowed() int64 {
	switch {
	case !s.replace:
		return 0
	case s.percent:
		return int64(s.replicas*s.budget+99) / 100
	default:
		return int64(s.budget)
	}
}

// resource is something that a pool can limit.
type resource struct {
	name     string
	of       func(*machine) int64
	quantity string // the format of a limit
	limits   []int64
}

var (
	cpu   = &resource{"cpu", func(m *machine) int64 { return int64(m.VCPUs) }, "%d", []int64{4, 6, 8, 12}}
	nodes = &resource{"nodes", func(*machine) int64 { return 1 }, "%d", []int64{1, 2, 3, 5}}
	gpus  = &resource{"nvidia.com/gpu", func(m *machine) int64 { return int64(m.GPUs) }, "%d", []int64{0, 1, 2}}
	price = &resource{"hourlyPrice", func(m *machine) int64 { return m.HourlyPrice }, "0.%06d", []int64{149_000, 223_500, 400_000}}
	// As in Karpenter, memory counts as what the hypervisor leaves.
	memory = &resource{"memory", func(m *machine) int64 { return int64(m.MemoryMiB) * 925 / 1000 }, "%dMi", []int64{8192, 16384, 24576}}

	limitable = []*resource{cpu, nodes, gpus, price, memory}
)

func (r *resource) limitIn(s poolSpec) int64 {
	if s.limited != r {
		return math.MaxInt64
	}
	return s.limit
}

func duration(d time.Duration) api.Duration {
	if d == 0 {
		return ""
	}
	return api.Duration(strconv.Itoa(int(d.Seconds())) + "s")
}

func (p *pool) manifest(s poolSpec) api.Manifest {
	spec := api.NodePoolSpec{Template: api.ClaimTemplate{
		Metadata: api.TemplateMeta{Labels: map[string]string{"edition": strconv.Itoa(s.label)}},
		Spec: api.ClaimTemplateSpec{
			NodeClassRef: api.NodeClassRef{Name: p.class.name},
			Requirements: []api.Requirement{{Key: "karpenter.sh/capacity-type", Operator: api.In, Values: p.capacityTypes}},
			ReadyTimeout: duration(p.readyTimeout), TerminationGracePeriod: duration(p.grace), ExpireAfter: duration(p.expireAfter),
		},
	}}
	template := &spec.Template
	if s.longLived && p.expireAfter > 0 {
		template.Spec.ExpireAfter = "12h"
	}
	if p.padding != "" {
		template.Metadata.Annotations = map[string]string{"padding": p.padding}
	}
	if p.minTypes > 0 {
		template.Spec.Requirements = append(template.Spec.Requirements, api.Requirement{Key: requirement.InstanceType, Operator: api.Exists, MinValues: &p.minTypes})
	}
	if p.name == queuePool {
		template.Spec.Taints = []api.Taint{{Key: "queue", Effect: "NoSchedule"}} // so that only the requests that name it use it
	}
	if s.limited != nil {
		spec.Limits = api.Resources{s.limited.name: api.Quantity(fmt.Sprintf(s.limited.quantity, s.limit))}
	}
	if p.forPods {
		spec.Disruption = api.Disruption{Budgets: []api.Budget{{Nodes: strconv.Itoa(s.budget)}}, ConsolidateAfter: duration(p.consolidateAfter)}
	}
	if p.static {
		spec.Replicas, spec.Disruption.Budgets = &s.replicas, []api.Budget{{Nodes: strconv.Itoa(s.budget)}}
		if s.percent {
			spec.Disruption.Budgets[0].Nodes += "%"
		}
		if !p.closedUntil.IsZero() {
			closed := api.Budget{Nodes: "0", Schedule: "0 12 * * *", Duration: api.Duration(fmt.Sprintf("%.0fm", p.closedUntil.Sub(testenv.Epoch).Minutes()))}
			spec.Disruption.Budgets = append(spec.Disruption.Budgets, closed)
		}
		if s.replace {
			spec.Disruption.OnDrift = api.Replace
		}
	}
	if s.standby > 0 {
		spec.Standby = &api.Standby{Count: s.standby, Resources: api.Resources{cpu.name: "2"}}
	}
	meta := api.ObjectMeta{Name: p.name}
	if s.quota != "" {
		meta.Labels = map[string]string{quotaLabel: s.quota}
	}
	return &api.NodePool{TypeMeta: api.TypeOf(api.KindNodePool), Metadata: meta, Spec: spec}
}

func (w *world) drawPool(name string, static bool, c *class) (*pool, poolSpec) {
	d := w.dice
	p := &pool{name: name, class: c, static: static, capacityTypes: oneOf(d, []string{"on-demand"}, []string{"spot", "on-demand"})}
	if c.reserves {
		p.capacityTypes = append(p.capacityTypes, "reserved")
	}
	if d.chance(0.1) {
		p.padding = d.text(14_000)
		w.tally[largeInputs]++
	}
	s := poolSpec{quota: maybe(d, 0.9, sharedQuota)}
	if static {
		p.expireAfter, p.closedUntil = maybe(d, 0.15, 8*time.Minute), maybe(d, 0.2, testenv.Epoch.Add(4*time.Minute))
		w.tally.countIf(expiringStaticPools, p.expireAfter > 0)
		w.tally.countIf(budgetSchedules, !p.closedUntil.IsZero())
		p.readyTimeout, p.grace = 5*time.Minute, oneOf(d, 30*time.Second, 3*time.Minute)
		s.replicas, s.replace = oneOf(d, 1, 2, 2, 3), d.chance(0.9)
		w.drawBudget(&s)
	} else {
		p.readyTimeout, p.grace, p.expireAfter = maybe(d, 0.3, 3*time.Minute), maybe(d, 0.3, time.Minute), maybe(d, 0.1, 15*time.Minute)
		p.minTypes = maybe(d, 0.25, 2)
		if p.keepsStandby = p.expireAfter == 0 && d.chance(0.3); p.keepsStandby {
			s.standby = d.between(1, 2)
		}
	}
	if !static || d.chance(0.2) {
		w.drawLimit(p, &s)
	}
	return p, s
}

func (w *world) drawLimit(p *pool, s *poolSpec) {
	s.limited = oneOf(w.dice, nil, cpu, cpu, nodes, nodes, price, memory, gpus)
	if p.static {
		s.limited = oneOf(w.dice, nil, nodes, price)
	}
	if s.limited != nil {
		s.limit = oneOf(w.dice, s.limited.limits...)
	}
}

func (w *world) drawBudget(s *poolSpec) {
	if s.budget, s.percent = oneOf(w.dice, 0, 1, 1, 1, 2), w.chance(0.3); s.percent {
		s.budget = oneOf(w.dice, 10, 50, 100)
	}
}

// revise sends a revision. Two within a second of each other could tie, so then it waits.
func revise[S any](w *world, s *stack, h *history[S], draw func() (revision[S], api.Manifest)) {
	if len(*h) > 0 && time.Since(h.last().sent) <= time.Second {
		w.after(time.Second, func() { revise(w, s, h, draw) })
		return
	}
	r, m := draw()
	r.message = w.send(s, deployment.NodeClassQueue, m)
	*h = append(*h, r)
}

// applyClass sends a class as it last was, after an edit. That undoes a Delete.
func (w *world) applyClass(s *stack, c *class, edit func(*classSpec)) {
	revise(w, s, &c.history, func() (r revision[classSpec], _ api.Manifest) {
		if len(c.history) > 0 {
			r.spec = c.last().spec
		}
		edit(&r.spec)
		return r, c.manifest(r.spec)
	})
}

func (w *world) applyPool(s *stack, p *pool, edit func(*poolSpec)) {
	revise(w, s, &p.history, func() (r revision[poolSpec], _ api.Manifest) {
		if len(p.history) > 0 {
			r.spec, r.spec.deletedNow = p.last().spec, false
		}
		edit(&r.spec)
		return r, p.manifest(r.spec)
	})
}

func remove[S any](w *world, s *stack, h *history[S], kind api.Kind, name string) {
	revise(w, s, h, func() (revision[S], api.Manifest) {
		return revision[S]{spec: h.last().spec, deleted: true}, deletion(kind, name)
	})
}
