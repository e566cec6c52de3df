package pack

// Solve places every replica that a bin holds and that Room allows.
func Solve(p Problem) []Lot {
	m := newModel(p)
	if len(m.shapes) == 0 {
		return nil
	}
	l := m.emptyLayout()
	m.dive(l, 0)
	return m.lots(l)
}
