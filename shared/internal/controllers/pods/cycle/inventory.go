package cycle

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Inventory is what a cycle has read of the table. Its size follows what is changing, not the size of the cluster.
type Inventory struct {
	// Config is only read.
	Config *state.Txn
	// Claims holds those that are joining, leaving or in a move, and those whose Nodes need attention.
	Claims map[string]*state.NodeClaim
	// Launches and Moves are those for pods.
	Launches []*state.Launch
	Moves    []*state.Move
}

// ReadInventory reads again if a launch is recorded meanwhile, as its machines would be counted in neither place.
func (cy *Cycle) ReadInventory(ctx context.Context) error {
	return cy.Run.RetryOnConflict(ctx, func() (err error) {
		in := Inventory{Claims: map[string]*state.NodeClaim{}}
		if in.Config, err = cy.Run.Store.Begin(ctx, state.Scope{All: true}); err != nil {
			return err
		}
		if in.Moves, err = cy.Run.Store.Moves(ctx); err != nil {
			return err
		}
		in.Moves = slices.DeleteFunc(in.Moves, func(m *state.Move) bool { return m.Room != state.RoomForPods })
		var ids, joining, launchIDs []string
		for _, name := range in.Config.PoolNames() {
			u := in.Config.UsageOf(name)
			ids, joining = append(ids, u.Nodes.Leaving...), append(joining, u.Nodes.Joining...)
			for _, id := range slices.Sorted(maps.Keys(u.InFlight)) {
				if u.InFlight[id].Owner == state.OwnedByPods {
					launchIDs = append(launchIDs, id)
				}
			}
		}
		for _, m := range in.Moves {
			if m.Stage == state.Launching {
				ids = append(ids, m.Claims...)
			}
		}
		launches, err := cy.Run.Store.Launches(ctx, launchIDs...)
		if err != nil {
			return err
		}
		for _, id := range launchIDs {
			l := launches[id]
			if l == nil || !in.Config.UsageOf(l.ClaimTemplate.Pool).Reserves(l) {
				return store.ErrConflict
			}
			in.Launches = append(in.Launches, l)
		}
		cy.Inventory = in
		cy.Cluster().SetBuffers(in.Config.ServedBuffers())
		if err := cy.ReadClaims(ctx, slices.Concat(ids, joining)); err != nil {
			return err
		}
		if slices.ContainsFunc(joining, func(id string) bool { return cy.Claims[id] == nil }) {
			return store.ErrConflict // the transaction that records it is only partly visible
		}
		return nil
	})
}

// ReadClaims adds those of the claims that exist to the inventory.
func (cy *Cycle) ReadClaims(ctx context.Context, ids []string) error {
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	claims, err := cy.Run.Store.ClaimsByID(ctx, slices.DeleteFunc(ids, func(id string) bool { return cy.Claims[id] != nil }))
	for _, c := range claims {
		cy.Claims[c.ID] = c
	}
	return err
}

// UpdateClaims changes claims in fenced transactions, and in the inventory. After an error the inventory may hold changes that were not stored.
func (cy *Cycle) UpdateClaims(ctx context.Context, ids []string, change func(*state.Txn, *state.NodeClaim)) error {
	return cy.Run.UpdateClaims(ctx, ids, func(tx *state.Txn, m state.ClaimLookup) error {
		if err := cy.Fence(tx); err != nil {
			return err
		}
		if m.Claim == nil {
			delete(cy.Claims, m.Index.ID)
		} else {
			change(tx, m.Claim)
			cy.Claims[m.Claim.ID] = m.Claim
		}
		return nil
	})
}

// ClaimsWhere returns some of the inventory's claims, by id.
func (in *Inventory) ClaimsWhere(keep func(*state.NodeClaim) bool) []*state.NodeClaim {
	claims := slices.SortedFunc(maps.Values(in.Claims), func(x, y *state.NodeClaim) int { return cmp.Compare(x.ID, y.ID) })
	return slices.DeleteFunc(claims, func(c *state.NodeClaim) bool { return !keep(c) })
}

// IDs returns the ids of claims.
func IDs(claims []*state.NodeClaim) (ids []string) {
	for _, c := range claims {
		ids = append(ids, c.ID)
	}
	return ids
}

// Machines returns those that are launching or joining, and whose launches pass a test.
func (in *Inventory) Machines(keep func(*state.ClaimTemplate) bool) (machines []scheduling.Machine) {
	for _, c := range in.ClaimsWhere((*state.NodeClaim).Joining) {
		if keep(&c.ClaimTemplate) {
			machine := scheduling.MachineOf(c)
			if m := in.Move(c.Move); m != nil && m.Stage == state.Draining {
				machine.DrainBegan = m.Since
			}
			machines = append(machines, machine)
		}
	}
	for _, l := range in.Launches {
		if keep(&l.ClaimTemplate) {
			machines = append(machines, scheduling.MachinesOf(l)...)
		}
	}
	return machines
}

// AnyLaunch is the test that all launches pass.
func AnyLaunch(*state.ClaimTemplate) bool { return true }

// IsRoom is false for the replacements of a move that has not begun to drain. No other pod may take the room that it needs.
func (in *Inventory) IsRoom(t *state.ClaimTemplate) bool {
	m := in.Move(t.Move)
	return m == nil || m.Stage == state.Draining
}

// Move returns a move by its id, or nil.
func (in *Inventory) Move(id string) *state.Move {
	if i := slices.IndexFunc(in.Moves, func(m *state.Move) bool { return m.ID == id }); i >= 0 {
		return in.Moves[i]
	}
	return nil
}

// IsChosen reports whether a move that is launching would end a machine.
func (in *Inventory) IsChosen(c *state.NodeClaim) bool {
	return slices.ContainsFunc(in.Moves, func(m *state.Move) bool { return m.Stage == state.Launching && slices.Contains(m.Claims, c.ID) })
}

// NodeOf returns a machine's Node, or nil. While the Node that it joined as exists, no other can pass for it.
func (cy *Cycle) NodeOf(c *state.NodeClaim) *scheduling.Node {
	if n := cy.Cluster().Node(c.Node.Name); n != nil && string(n.UID) == c.Node.UID {
		return n
	}
	return cy.Cluster().NodeOf(c.ID)
}

// NodesWhere returns the Nodes of some of the inventory's claims.
func (cy *Cycle) NodesWhere(keep func(*state.NodeClaim) bool) (nodes []*scheduling.Node) {
	for _, c := range cy.ClaimsWhere(keep) {
		if n := cy.NodeOf(c); n != nil {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// IsEnding reports whether a machine is draining or terminating.
func IsEnding(c *state.NodeClaim) bool { return !c.Active() }
