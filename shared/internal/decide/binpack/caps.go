package binpack

// capRole is what a shape has to do with one of the problem's caps.
type capRole struct {
	cap, max int
	// weight is what each replica counts towards max.
	weight int
	// owner is 1 if the cap applies to any machine that carries the shape, and otherwise 0.
	owner int
}

// capRoles returns the roles of each item, in order of cap.
func capRoles(p Problem) [][]capRole {
	roles := make([][]capRole, len(p.Items))
	for c, limit := range p.Caps {
		roleOf := func(item int) *capRole {
			if n := len(roles[item]); n == 0 || roles[item][n-1].cap != c {
				roles[item] = append(roles[item], capRole{cap: c, max: limit.Max})
			}
			return &roles[item][len(roles[item])-1]
		}
		for _, member := range limit.Members {
			roleOf(member.Item).weight += member.Count
		}
		for _, owner := range limit.Owners {
			roleOf(owner).owner = 1
		}
	}
	return roles
}

// capUsage is, by cap, what one machine carries.
type capUsage []struct{ weight, owners int }

// allows returns how many more replicas of a shape the caps allow, up to most.
func (u capUsage) allows(s *shape, most int) int {
	for _, role := range s.caps {
		used := u[role.cap]
		switch {
		case role.owner+used.owners == 0:
		case used.weight > role.max:
			return 0
		case role.weight > 0:
			most = min(most, (role.max-used.weight)/role.weight)
		}
	}
	return most
}

// add adds n replicas of a shape, or takes them away if n is negative.
func (u capUsage) add(s *shape, n int) {
	for _, role := range s.caps {
		u[role.cap].weight += n * role.weight
		u[role.cap].owners += n * role.owner
	}
}

// holdsAlone returns how many replicas of shape s an empty machine of bin type k takes, up to most.
func (m *model) holdsAlone(k *binType, s, most int) int {
	if !k.accepts[s] {
		return 0
	}
	return k.holds.holds(m.shapes[s].size, min(most, m.shapes[s].perMachine))
}
