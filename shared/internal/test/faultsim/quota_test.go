package faultsim

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/state/view"
)

const (
	// A quota selects the pools whose quotaLabel is its name. sharedQuota is the one that users edit.
	quotaLabel  = "quota"
	sharedQuota = "shared"
	// revisionKey annotates a quota with its place in its history, so that its events say which they are about.
	revisionKey = "revision"
)

// quota is a quota's history.
type quota struct {
	name string
	history[quotaSpec]
	// ready and spent hold, by revision, when those events first came.
	ready, spent map[int]time.Time
}

type quotaSpec struct {
	limited *resource
	limit   int64
	// monthlySpend is zero if unset.
	monthlySpend api.Price
}

func (s *stack) quota(name string) *quota {
	return find(s.quotas, func(q *quota) bool { return q.name == name })
}

func (s *stack) sharesQuota() bool { return s.quota(sharedQuota) != nil }

func (w *world) drawQuota() quotaSpec {
	r := oneOf(w.dice, cpu, nodes, nodes, price, memory)
	return quotaSpec{r, oneOf(w.dice, r.limits...), maybe(w.dice, 0.2, api.Price(5000))} // a few minutes of one machine
}

func (q *quota) manifest(s quotaSpec, revision int) *api.Quota {
	spec := api.QuotaSpec{
		PoolSelector: map[string]string{quotaLabel: q.name},
		Limits:       api.Resources{s.limited.name: api.Quantity(fmt.Sprintf(s.limited.quantity, s.limit))},
	}
	if s.monthlySpend > 0 {
		spec.MonthlySpend = &s.monthlySpend
	}
	meta := api.ObjectMeta{Name: q.name, Annotations: map[string]string{revisionKey: strconv.Itoa(revision)}}
	return &api.Quota{TypeMeta: api.TypeOf(api.KindQuota), Metadata: meta, Spec: spec}
}

func (w *world) addQuota(s *stack, name string, spec quotaSpec) {
	q := &quota{name: name, ready: map[int]time.Time{}, spent: map[int]time.Time{}}
	s.quotas = append(s.quotas, q)
	w.applyQuota(s, q, spec)
}

func (w *world) applyQuota(s *stack, q *quota, spec quotaSpec) {
	revise(w, s, &q.history, func() (revision[quotaSpec], api.Manifest) {
		return revision[quotaSpec]{spec: spec}, q.manifest(spec, len(q.history))
	})
}

// askEveryPool has the pools of a quota race for its room.
func (w *world) askEveryPool(s *stack) {
	for _, p := range those(s.pools, func(p *pool) bool { return !p.static && !p.forPods && p.name != queuePool }) {
		w.askSoon(s, p)
	}
}

func (q *quota) hear(what api.EventType, d detail) {
	n := must(strconv.Atoi(d.Metadata.Annotations[revisionKey]))
	switch what {
	case api.QuotaReady:
		q.ready[n] = earliest(q.ready[n], time.Now())
	case api.QuotaSpent:
		q.spent[n] = earliest(q.spent[n], time.Now())
	}
}

// highestLimit returns the most of a resource that the quota may have allowed at any time since another.
func (q *quota) highestLimit(r *resource, since time.Time) int64 {
	limit := int64(math.MaxInt64)
	for n, revision := range q.history {
		switch {
		case revision.deleted || revision.spec.limited != r:
			limit = math.MaxInt64
		case by(q.ready[n], since):
			limit = revision.spec.limit
		default:
			limit = max(limit, revision.spec.limit)
		}
	}
	return limit
}

// hasCovered reports whether the quota has selected a pool all the while since a time.
func (q *quota) hasCovered(p *pool, since time.Time) bool {
	return !slices.ContainsFunc(p.during(since, time.Now()), func(r revision[poolSpec]) bool { return r.spec.quota != q.name })
}

// checkQuotas is checkLimits over all the pools of a quota. It also allows no launch once its money is spent.
func (w *world) checkQuotas(launched []*machine) {
	first := launched[0]
	read := first.decided.Add(-snapshotAge)
	for _, q := range those(first.stack.quotas, func(q *quota) bool { return q.hasCovered(first.pool, read) }) {
		if by(q.spent[len(q.history)-1], read) {
			w.fail(withinQuota, "%s was launched after quota %s was spent", first.ID, q.name)
		}
		counted := those(w.machines, func(m *machine) bool { return m.stack == first.stack && m.running() && q.hasCovered(m.pool, read) })
		shared := slices.ContainsFunc(counted, func(m *machine) bool { return m.pool != first.pool })
		for _, r := range limitable {
			used, limit := int64(0), q.highestLimit(r, first.decided)
			for _, m := range counted {
				used += r.of(m)
			}
			if used > limit {
				w.fail(withinQuota, "the pools of quota %s use %d of %s, and its limit is %d", q.name, used, r.name, limit)
			}
			w.tally.countIf(quotasFilled, used == limit && shared)
		}
	}
}

// left requires a quota to be as it was last sent, in force in the pools that it selects, and with nobody waiting.
func (q *quota) left(s *stack, snapshot *state.Snapshot) *violation {
	stored := snapshot.Quota(q.name)
	expected := slices.ContainsFunc(q.outcomes(), func(r revision[quotaSpec]) bool {
		return r.deleted == (stored == nil) && (r.deleted || state.SameJSON(stored.Spec, read(encode(q.manifest(r.spec, 0))).(*api.Quota).Spec))
	})
	switch {
	case !expected && (stored != nil || !q.neverTaken()):
		return undone(noMessageLost, "quota %s of %s is not as it was last sent", q.name, s.Name)
	case stored == nil:
		return nil
	case !stored.IsEnforced() || !stored.Head.IsZero():
		return undone(settles, "quota %s is not in force, or keeps room for a request that does not wait", q.name)
	}
	covered := view.Quota(snapshot, stored).Status.Pools
	for _, p := range snapshot.AllPools() {
		if selected := p.Labels[quotaLabel] == q.name; selected != slices.Contains(covered, p.Name) {
			return undone(withinQuota, "quota %s covers %v, and pool %s has the labels %v", q.name, covered, p.Name, p.Labels)
		}
	}
	return nil
}
