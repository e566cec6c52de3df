package pods

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/decide/consolidation"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const (
	// Surveys are spaced by the size of the cluster, so that they take a small part of the time in which pods could be served.
	minSurveyGap     = 10 * time.Second
	surveyGapPerNode = 50 * time.Millisecond
	// maxClaimsAge bounds how long a pool's claims are trusted to be as they were read.
	maxClaimsAge = 10 * time.Minute
	// maxMoves bounds the moves that one pass starts.
	maxMoves = 50

	statusCheckGap = 2 * time.Minute
	ec2Timeout     = 10 * time.Second
)

// poolClaims is all of a pool's claims, as of a version of its usage.
type poolClaims struct {
	claims  []*state.NodeClaim
	version int64
	read    time.Time
}

// surveyResult says for how long the last survey holds.
type surveyResult struct {
	inputs surveyInputs
	until  time.Time
}

// surveyInputs is equal for two surveys that would decide the same, but for the passing of time.
type surveyInputs struct {
	generation uint64
	versions   string
}

// survey compares all machines with their Nodes, and starts the moves that are worth making. It is the one step whose cost grows with the cluster.
func (p *pass) survey(ctx context.Context) error {
	inputs, now := p.surveyInputs(), time.Now().UTC()
	due := p.status.Surveyed.Add(minSurveyGap + surveyGapPerNode*time.Duration(len(p.cluster().Nodes())))
	if inputs == p.surveyed.inputs && due.Before(p.surveyed.until) {
		due = p.surveyed.until
	}
	if now.Before(due) {
		p.lookAgainAt(due)
		return nil
	}
	p.status.Surveyed = now
	if err := p.readInventory(ctx); err != nil {
		return err
	}
	if err := p.endStrays(ctx); err != nil {
		return err
	}
	if err := p.recordPodEvents(ctx); err != nil {
		return err
	}
	plan, next, err := p.decideMoves(ctx)
	if err != nil {
		return err
	}
	if err := p.startMoves(ctx, plan.Moves[:min(len(plan.Moves), maxMoves)]); err != nil {
		return err
	}
	if err := p.reportSavings(ctx, next[:min(len(next), maxMoves)], plan.Blocked); err != nil {
		return err
	}
	p.surveyed = surveyResult{inputs, plan.NextLook}
	p.lookAgainAt(plan.NextLook)
	return nil
}

func (p *pass) surveyInputs() surveyInputs {
	var versions strings.Builder
	fmt.Fprintln(&versions, p.tx.Unavailable().Version)
	for _, pool := range p.tx.AllPools() {
		fmt.Fprintln(&versions, pool.UID, pool.Version, p.tx.ClassRecord(pool.ClassName()).Version)
		if p.servesPods(pool) {
			fmt.Fprintln(&versions, p.tx.UsageOf(pool.Name).Version)
		}
	}
	for _, m := range p.moves {
		fmt.Fprintln(&versions, m.ID, m.Version, m.CooledDown(time.Now()))
	}
	return surveyInputs{p.cluster().Generation(), versions.String()}
}

// servesPods includes a pool that no longer takes pending pods, as long as it has machines for them.
func (p *pass) servesPods(pool *state.Pool) bool {
	return pool.Listing().Pods || slices.ContainsFunc(p.pools[pool.Name].claims, isForPods)
}

func isForPods(c *state.NodeClaim) bool { return c.Owner == state.OwnedByPods }

// allClaims returns every claim by id. It reads only the pools for pods that have changed, and the others now and then.
func (p *pass) allClaims(ctx context.Context) (map[string]*state.NodeClaim, error) {
	pools, all := map[string]poolClaims{}, map[string]*state.NodeClaim{}
	for _, pool := range p.tx.AllPools() {
		u, known := p.tx.UsageOf(pool.Name), p.pools[pool.Name]
		if u.Machines == 0 {
			continue
		}
		if time.Since(known.read) > maxClaimsAge || known.version != u.Version && p.servesPods(pool) {
			claims, err := store.Collect(p.run.Store.Claims(ctx, pool.Name))
			if err != nil {
				return nil, err
			}
			known = poolClaims{claims, u.Version, time.Now()}
		}
		pools[pool.Name] = known
		for _, c := range known.claims {
			all[c.ID] = c
		}
	}
	p.pools = pools
	maps.Copy(all, p.claims)
	return all, nil
}

// endStrays finds what no message told of: machines whose Node or pool has gone, and Nodes whose machine has.
func (p *pass) endStrays(ctx context.Context) error {
	all, err := p.allClaims(ctx)
	if err != nil {
		return err
	}
	var withoutNode []*state.NodeClaim
	var withoutPool []string
	for _, id := range slices.Sorted(maps.Keys(all)) {
		if c := all[id]; p.hasLostNode(c) {
			withoutNode = append(withoutNode, c)
		} else if isForPods(c) && c.Active() && p.tx.PoolRecord(c.Pool).Deleting() {
			withoutPool = append(withoutPool, id)
			p.lookAgainIn(0)
		}
	}
	if err := p.endWithoutNode(ctx, withoutNode); err != nil {
		return err
	}
	err = p.updateClaims(ctx, withoutPool, func(tx *state.Txn, c *state.NodeClaim) {
		if pool := tx.PoolRecord(c.Pool); pool.Deleting() {
			tx.Check(pool)
			tx.Drain(c, state.Deleted, "its pool was deleted")
		}
	})
	if err != nil {
		return err
	}
	return p.lookUp(ctx, slices.DeleteFunc(p.cluster().Nodes(), func(n *scheduling.Node) bool {
		return !p.mayBeOurs(n) || !isSettled(n.Node) || all[n.InstanceID()] != nil || time.Now().Before(p.claimless[n.UID])
	}))
}

// recordPodEvents notes on Nodes when their pods last changed. A new view knows nothing of the pods that have gone, and would cut consolidateAfter short.
func (p *pass) recordPodEvents(ctx context.Context) error {
	all, err := p.allClaims(ctx)
	if err != nil {
		return err
	}
	edits := map[*scheduling.Node]func(*corev1.Node){}
	for _, c := range all {
		n, pool := p.nodeOf(c), p.tx.Pool(c.Pool)
		if n == nil || pool == nil || !isForPods(c) || !c.Active() {
			continue
		}
		wait := pool.Spec.Disruption.ConsolidateAfter.Value()
		if precision := max(wait/10, time.Minute); wait > precision && n.UnrecordedPodEvents() > precision {
			edits[n] = n.RecordLastPodEvent()
		}
	}
	return p.editNodes(ctx, edits)
}

// consolidationInput prefers the claims given to those that were read before.
func (p *pass) consolidationInput(ctx context.Context, fresh ...*state.NodeClaim) (consolidation.Input, error) {
	all, err := p.allClaims(ctx)
	if err != nil {
		return consolidation.Input{}, err
	}
	for _, c := range fresh {
		all[c.ID] = c
	}
	in := consolidation.Input{Cluster: p.cluster(), Machines: p.machines(anyLaunch), Busy: map[string]string{}}
	in.Claims = slices.SortedFunc(maps.Values(all), func(x, y *state.NodeClaim) int { return cmp.Compare(x.ID, y.ID) })
	for _, m := range p.moves {
		for _, id := range m.Claims {
			if m.Undone.IsZero() {
				in.Busy[id] = m.ID
			} else if _, inMove := in.Busy[id]; !inMove && !m.CooledDown(time.Now()) {
				in.Busy[id] = consolidation.CoolingDown
			}
		}
	}
	return in, nil
}

// decideMoves returns the moves to start and, if there are none, those that only time or a budget holds back.
func (p *pass) decideMoves(ctx context.Context) (plan consolidation.Plan, next []consolidation.Move, _ error) {
	in, err := p.consolidationInput(ctx)
	if err != nil || !slices.ContainsFunc(in.Claims, isForPods) {
		return consolidation.Plan{NextLook: time.Now().Add(maxClaimsAge)}, nil, err
	}
	planner, err := p.run.Planner(ctx, p.tx.Catalog())
	if err != nil {
		return plan, nil, err
	}
	p.tx.Now = time.Now().UTC()
	plan = consolidation.Decide(planner, p.tx, in)
	if len(plan.Moves) == 0 && slices.ContainsFunc(plan.Blocked, func(b consolidation.Blocked) bool {
		return b.Reason.Code == consolidation.BudgetClosed || b.Reason.Code == consolidation.NotSettled
	}) {
		in.Preview = true
		next = consolidation.Decide(planner, p.tx, in).Moves
	}
	return plan, next, p.tx.Err()
}

// checkStatus marks the machines for pods that fail EC2's status checks, for which EC2 sends no event.
func (p *pass) checkStatus(ctx context.Context) error {
	if time.Since(p.status.StatusChecked) < statusCheckGap {
		return nil
	}
	p.status.StatusChecked = time.Now().UTC()
	all, err := p.allClaims(ctx)
	maps.DeleteFunc(all, func(_ string, c *state.NodeClaim) bool { return !isForPods(c) || !c.Active() })
	if err != nil || len(all) == 0 {
		return err
	}
	call, cancel := context.WithTimeout(ctx, ec2Timeout)
	defer cancel()
	impaired, err := p.Cloud.Impaired(call)
	if err != nil {
		p.noteFailure(err)
		return nil
	}
	maps.DeleteFunc(all, func(id string, c *state.NodeClaim) bool {
		was, is := !c.Impaired.IsZero(), slices.Contains(impaired, id)
		return was == is
	})
	return p.updateClaims(ctx, slices.Sorted(maps.Keys(all)), func(tx *state.Txn, c *state.NodeClaim) {
		var since time.Time
		if slices.Contains(impaired, c.ID) {
			since = tx.Now
		}
		tx.SetImpaired(c, since)
	})
}
