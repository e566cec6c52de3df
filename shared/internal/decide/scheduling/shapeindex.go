package scheduling

import (
	"maps"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
)

// shapeIndex holds the shapes that have pods, and their successors.
type shapeIndex struct {
	byKey        map[string]*shape
	byLabel      map[[2]string]map[string]*shape
	byDaemonSet  map[types.NamespacedName]map[string]*shape
	byController map[controller]map[string]*shape
	byClaim      map[types.NamespacedName]map[string]*shape
	// repellers have required anti-affinity.
	repellers map[string]*shape
	// byRepelled holds them by the requiredLabel of each of their terms.
	byRepelled map[[2]string]map[string]*shape
}

func newShapeIndex() shapeIndex {
	return shapeIndex{
		byKey: map[string]*shape{}, byLabel: map[[2]string]map[string]*shape{},
		byDaemonSet: map[types.NamespacedName]map[string]*shape{}, repellers: map[string]*shape{}, byRepelled: map[[2]string]map[string]*shape{},
		byController: map[controller]map[string]*shape{}, byClaim: map[types.NamespacedName]map[string]*shape{},
	}
}

// intern returns a draft's shape, adding it if it is new. The caller must then count a pod of it, or make it a successor.
func (x *shapeIndex) intern(s *shape) *shape {
	if known := x.byKey[s.key]; known != nil {
		return known
	}
	x.byKey[s.key] = s.compile()
	for key, value := range s.labels {
		inner(x.byLabel, [2]string{key, value})[s.key] = s
	}
	if s.daemonSet.Name != "" {
		inner(x.byDaemonSet, s.daemonSet)[s.key] = s
	}
	inner(x.byController, s.controller)[s.key] = s
	for _, name := range s.claims() {
		inner(x.byClaim, name)[s.key] = s
	}
	for _, t := range s.antiAffinity {
		x.repellers[s.key] = s
		inner(x.byRepelled, t.requiredLabel())[s.key] = s
	}
	return s
}

// count adds a pod to its shape's counts, or with sign -1 takes it out. A shape goes with its last pod.
func (x *shapeIndex) count(p *Pod, sign int) {
	s := p.shape
	s.pods += sign
	if p.CreationTimestamp.After(s.newest) {
		s.newest = p.CreationTimestamp.Time
	}
	if node := p.home(); node != "" {
		n := s.bound[node]
		n.all += sign
		if p.DeletionTimestamp != nil {
			n.terminating += sign
		}
		if p.nomination() != "" {
			n.nominated += sign
		}
		s.bound[node] = n
		if n.all == 0 {
			delete(s.bound, node)
		}
	}
	if s.pods == 0 {
		x.setSuccessor(s, nil)
		x.dropIfUnused(s)
	}
}

// setSuccessor keeps a successor in the index, so that spread and affinity count the pods that a simulation places of it.
func (x *shapeIndex) setSuccessor(s, next *shape) {
	previous := s.successor
	s.successor = next
	if next != nil {
		next.predecessors++
	}
	if previous != nil {
		previous.predecessors--
		x.dropIfUnused(previous)
	}
}

func (x *shapeIndex) dropIfUnused(s *shape) {
	if s.pods+s.predecessors > 0 {
		return
	}
	deleteInner(x.byController, s.controller, s.key)
	for _, name := range s.claims() {
		deleteInner(x.byClaim, name, s.key)
	}
	delete(x.byKey, s.key)
	delete(x.repellers, s.key)
	for _, t := range s.antiAffinity {
		deleteInner(x.byRepelled, t.requiredLabel(), s.key)
	}
	deleteInner(x.byDaemonSet, s.daemonSet, s.key)
	for key, value := range s.labels {
		deleteInner(x.byLabel, [2]string{key, value}, s.key)
	}
}

// candidates returns a set of shapes that includes all those that a term selects.
func (x *shapeIndex) candidates(t *term) map[string]*shape {
	if t.isSharedClaim() {
		return x.byClaim[t.claim]
	}
	requirements, selects := t.selector.Requirements()
	if !selects {
		return nil
	}
	fewest := x.byKey
	for _, r := range requirements {
		if label, exact := exactLabel(&r); exact && len(x.byLabel[label]) < len(fewest) {
			fewest = x.byLabel[label]
		}
	}
	return fewest
}

// repellersOf returns a set of shapes that includes all those whose anti-affinity selects one.
func (x *shapeIndex) repellersOf(s *shape) map[string]*shape {
	if len(x.repellers) == 0 {
		return nil
	}
	found := overlay(x.byRepelled[[2]string{}])
	for key, value := range s.labels {
		maps.Copy(found, x.byRepelled[[2]string{key, value}])
	}
	return found
}

// requiredLabel returns a label that every pod which the term selects has, or else the zero value.
func (t *term) requiredLabel() [2]string {
	requirements, _ := t.selector.Requirements()
	for _, r := range requirements {
		if label, exact := exactLabel(&r); exact {
			return label
		}
	}
	return [2]string{}
}

// exactLabel returns the key and the value of a requirement that allows only one.
func exactLabel(r *labels.Requirement) (_ [2]string, exact bool) {
	values, op := r.ValuesUnsorted(), r.Operator()
	if len(values) != 1 || op != selection.Equals && op != selection.In {
		return [2]string{}, false
	}
	return [2]string{r.Key(), values[0]}, true
}
