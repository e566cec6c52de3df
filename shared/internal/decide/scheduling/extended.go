package scheduling

import "github.com/fleetwright/fleetwright/shared/internal/model/resources"

// Extended resources are not part of a host's free. A kind's offerings all have the same amounts of them,
// so one filter on the kind stands for all its offerings, and pods that ask for none pay nothing.

// hasExtendedFor reports whether a host has a shape's extended resources to spare.
func (h *host) hasExtendedFor(s *shape) bool {
	return len(s.extended) == 0 || h.extended.Minus(extendedOf(h.shapes())).Covers(s.extended)
}

// needExtended returns what a machine of the kind must have of the extended resources that some pods want, counting its DaemonSets.
func (k *kind) needExtended(wanted resources.Extended) (need resources.Extended) {
	for name, amount := range wanted {
		need = need.Plus(resources.Extended{name: amount + extendedOf(k.daemons)[name]})
	}
	return need
}

// extendedRequests totals the pods that the simulation has placed on a host.
func (h *host) extendedRequests() (total resources.Extended) {
	for _, p := range h.added {
		total = total.Plus(p.shape.extended)
	}
	return total
}

func extendedOf(shapes []*shape) (total resources.Extended) {
	for _, s := range shapes {
		total = total.Plus(s.extended)
	}
	return total
}

// Devices names what the pod requests besides cpu, memory and storage.
func (p *Pod) Devices() []string {
	names := p.shape.extended.Names()
	for device := resources.NvidiaGPU; device <= resources.PrivateIPv4; device++ {
		if p.shape.requests[device] > 0 {
			names = append(names, device.String())
		}
	}
	return names
}
