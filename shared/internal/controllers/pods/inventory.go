package pods

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// inventory is what a pass has read of the table. Its size follows what is changing, not the size of the cluster.
type inventory struct {
	// tx holds the configuration, and is only read.
	tx *state.Txn
	// claims holds those that are joining, leaving or in a move, and those whose Nodes need attention.
	claims map[string]*state.NodeClaim
	// launches are the open ones for pods.
	launches []*state.Launch
	moves    []*state.Move
}

// readInventory reads again if a launch is recorded meanwhile, as its machines would be counted in neither place.
func (p *pass) readInventory(ctx context.Context) error {
	return p.run.RetryOnConflict(ctx, func() (err error) {
		in := inventory{claims: map[string]*state.NodeClaim{}}
		if in.tx, err = p.run.Store.Begin(ctx, state.Scope{All: true}); err != nil {
			return err
		}
		if in.moves, err = p.run.Store.Moves(ctx); err != nil {
			return err
		}
		var ids, launchIDs []string
		for _, name := range in.tx.PoolNames() {
			u := in.tx.UsageOf(name)
			ids = slices.Concat(ids, u.Nodes.Joining, u.Nodes.Leaving)
			for _, id := range slices.Sorted(maps.Keys(u.InFlight)) {
				if u.InFlight[id].Owner == state.OwnedByPods {
					launchIDs = append(launchIDs, id)
				}
			}
		}
		for _, m := range in.moves {
			if m.Preparing() {
				ids = append(ids, m.Claims...)
			}
		}
		launches, err := p.run.Store.Launches(ctx, launchIDs...)
		if err != nil {
			return err
		}
		for _, id := range launchIDs {
			l := launches[id]
			if l == nil || !in.tx.UsageOf(l.ClaimTemplate.Pool).Reserves(l) {
				return store.ErrConflict
			}
			in.launches = append(in.launches, l)
		}
		p.inventory = in
		return p.readClaims(ctx, ids)
	})
}

// readClaims adds those of the claims that exist to the inventory.
func (p *pass) readClaims(ctx context.Context, ids []string) error {
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	claims, err := p.run.Store.ClaimsByID(ctx, slices.DeleteFunc(ids, func(id string) bool { return p.claims[id] != nil }))
	for _, c := range claims {
		p.claims[c.ID] = c
	}
	return err
}

// updateClaims changes claims in fenced transactions, and in the inventory. After an error the pass must end.
func (p *pass) updateClaims(ctx context.Context, ids []string, change func(*state.Txn, *state.NodeClaim)) error {
	return p.run.UpdateClaims(ctx, ids, func(tx *state.Txn, m state.ClaimLookup) error {
		if err := p.fence(tx); err != nil {
			return err
		}
		if m.Claim == nil {
			delete(p.claims, m.Index.ID)
		} else {
			change(tx, m.Claim)
			p.claims[m.Claim.ID] = m.Claim
		}
		return nil
	})
}

// claimsWhere returns some of the inventory's claims, by id.
func (in *inventory) claimsWhere(keep func(*state.NodeClaim) bool) []*state.NodeClaim {
	claims := slices.SortedFunc(maps.Values(in.claims), func(x, y *state.NodeClaim) int { return cmp.Compare(x.ID, y.ID) })
	return slices.DeleteFunc(claims, func(c *state.NodeClaim) bool { return !keep(c) })
}

func idsOf(claims []*state.NodeClaim) (ids []string) {
	for _, c := range claims {
		ids = append(ids, c.ID)
	}
	return ids
}

// machines returns those that are launching or joining, and whose launches pass a test.
func (in *inventory) machines(keep func(*state.ClaimTemplate) bool) (machines []scheduling.Machine) {
	for _, c := range in.claimsWhere((*state.NodeClaim).Joining) {
		if keep(&c.ClaimTemplate) {
			machines = append(machines, scheduling.MachineOf(c))
		}
	}
	for _, l := range in.launches {
		if keep(&l.ClaimTemplate) {
			machines = append(machines, scheduling.MachinesOf(l)...)
		}
	}
	return machines
}

func anyLaunch(*state.ClaimTemplate) bool { return true }

// isRoom is false for the replacements of a move that has not begun to drain. No other pod may take their room.
func (in *inventory) isRoom(t *state.ClaimTemplate) bool {
	m := in.move(t.Move)
	return m == nil || !m.Draining.IsZero()
}

func (in *inventory) move(id string) *state.Move {
	if i := slices.IndexFunc(in.moves, func(m *state.Move) bool { return m.ID == id }); i >= 0 {
		return in.moves[i]
	}
	return nil
}

// isChosen reports whether a move that is being prepared would end a machine.
func (in *inventory) isChosen(c *state.NodeClaim) bool {
	return slices.ContainsFunc(in.moves, func(m *state.Move) bool { return m.Preparing() && slices.Contains(m.Claims, c.ID) })
}

// nodeOf returns a machine's Node, or nil. While the Node that it joined as exists, no other can pass for it.
func (p *pass) nodeOf(c *state.NodeClaim) *scheduling.Node {
	if n := p.cluster().Node(c.Node.Name); n != nil && string(n.UID) == c.Node.UID {
		return n
	}
	return p.cluster().NodeOf(c.ID)
}

// nodesWhere returns the Nodes of some of the inventory's claims.
func (p *pass) nodesWhere(keep func(*state.NodeClaim) bool) (nodes []*scheduling.Node) {
	for _, c := range p.claimsWhere(keep) {
		if n := p.nodeOf(c); n != nil {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func isEnding(c *state.NodeClaim) bool { return !c.Active() }
