package scheduling

import "slices"

// fillRoom places pods on the hosts that there are, first fit.
func (r *run) fillRoom(w *workload) {
	// kube-scheduler gives a pending pod an open Node that only meets its requirements, so a machine for its preferences would stay empty.
	if len(w.relaxations) > 2 && w.pods[0].Spec.NodeName == "" {
		r.fill(w, w.required, (*host).isOpen)
	}
	r.fill(w, w.rules(), func(*host) bool { return true })
}

func (r *run) fill(w *workload, rules *rules, among func(*host) bool) {
	hosts := slices.DeleteFunc(r.roomFor(rules), func(h *host) bool { return !among(h) })
	if len(hosts) == 0 {
		return
	}
	t := r.topologyOf(rules)
	for !w.done() {
		h := r.choose(&hosts, w.pods[0], t)
		if h == nil {
			return
		}
		r.put(h, w, t)
	}
}

// roomFor lists the hosts that suit some rules and have room for a pod.
func (r *run) roomFor(rules *rules) (hosts []*host) {
	for _, h := range r.hosts {
		if covers(&h.free, &rules.requests) && r.isRoom(h) && rules.suits(h) == "" {
			hosts = append(hosts, h)
		}
	}
	return hosts
}

// choose returns the first of the hosts that takes a pod, or nil. It drops those that have filled up from the front.
func (r *run) choose(hosts *[]*host, p *Pod, t *topology) *host {
	for len(*hosts) > 0 && !covers(&(*hosts)[0].free, &p.shape.requests) {
		*hosts = (*hosts)[1:]
	}
	for _, h := range *hosts {
		if r.refuses(h, p, t) == "" {
			return h
		}
	}
	return nil
}

// put places a workload's next pod.
func (r *run) put(h *host, w *workload, t *topology) {
	r.add(h, w.take())
	t.add(h)
	if h.planned != nil {
		h.planned.relyOn(t.rules, w.topologyKeys)
		r.placedBy[w.shape] = placing{t.rules, w.topologyKeys}
	}
}
