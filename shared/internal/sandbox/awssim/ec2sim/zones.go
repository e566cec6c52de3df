package ec2sim

import "slices"

// AddZone opens a zone, which offers every type of the catalog.
func (s *Service) AddZone(z Zone) {
	defer s.enter()()
	s.opts.Zones = append(slices.Clip(s.opts.Zones), z)
}
