package realcluster

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// These checks share no code with the packer.

// zoneCount is how many zones the sandbox has.
const zoneCount = 3

func (s *State) selected(selector *metav1.LabelSelector) []*corev1.Pod {
	parsed, _ := metav1.LabelSelectorAsSelector(selector) // the API server has validated it
	return slices.DeleteFunc(slices.Clone(s.Pods), func(pod *corev1.Pod) bool { return !parsed.Matches(labels.Set(pod.Labels)) })
}

// AllCreated checks that each Deployment has just its replicas.
func (s *State) AllCreated() error {
	for _, d := range s.Deployments {
		if pods := s.selected(d.Spec.Selector); len(pods) != int(*d.Spec.Replicas) {
			return fmt.Errorf("%s has %d pods, want %d", d.Name, len(pods), *d.Spec.Replicas)
		}
	}
	return nil
}

// AllRunning checks that every pod runs or has succeeded, that every machine has a Node that is open to
// the scheduler, and that every DaemonSet without a selector has a pod on each.
func (s *State) AllRunning() error {
	for _, pod := range s.Pods {
		if pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodRunning && pod.Status.Phase != corev1.PodSucceeded {
			return fmt.Errorf("pod %s is %s on %q, or is ending: %v", pod.Name, pod.Status.Phase, pod.Spec.NodeName, pod.Status.Conditions)
		}
	}
	if len(s.Nodes) != len(s.Machines) {
		return fmt.Errorf("there are %d Nodes and %d machines", len(s.Nodes), len(s.Machines))
	}
	for _, node := range s.Nodes {
		if len(node.Spec.Taints) > 0 {
			return fmt.Errorf("%s has the taints %v", node.Name, node.Spec.Taints)
		}
	}
	for _, ds := range s.DaemonSets {
		if pods := s.selected(ds.Spec.Selector); len(pods) != len(s.Nodes) && ds.Spec.Template.Spec.NodeSelector == nil {
			return fmt.Errorf("%s has %d pods for %d Nodes", ds.Name, len(pods), len(s.Nodes))
		}
	}
	return s.AllCreated()
}

// NothingLeft checks that there is no machine and no Node.
func (s *State) NothingLeft() error {
	if len(s.Machines)+len(s.Nodes) > 0 {
		return fmt.Errorf("%d machines and %d Nodes are left", len(s.Machines), len(s.Nodes))
	}
	return nil
}

// NoneInVain checks that every machine that was launched carries an application's pod.
func (s *State) NoneInVain() (err error) {
	if ended := len(s.Launched) - len(s.Machines); ended > 0 {
		err = fmt.Errorf("%d machines have ended", ended)
	}
	pods := s.AppPods()
	for _, node := range s.Nodes {
		if !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node.Name }) {
			err = errors.Join(err, fmt.Errorf("%s is empty", node.Name))
		}
	}
	return err
}

// RulesHold checks the Deployments' required anti-affinity, and their spread over all of the zones.
// A spread binds only as pods are placed, so it may not hold after some have been deleted.
func (s *State) RulesHold() (err error) {
	for _, d := range s.Deployments {
		spec := &d.Spec.Template.Spec
		for _, spread := range spec.TopologySpreadConstraints {
			counts := s.countByDomain(spread.LabelSelector, spread.TopologyKey)
			if spread.TopologyKey == corev1.LabelTopologyZone && len(counts) < zoneCount {
				counts = append(counts, 0)
			}
			if spread.WhenUnsatisfiable == corev1.DoNotSchedule && slices.Max(counts)-slices.Min(counts) > int(spread.MaxSkew) {
				err = errors.Join(err, fmt.Errorf("%s is spread %v by %s", d.Name, counts, spread.TopologyKey))
			}
		}
		if spec.Affinity == nil || spec.Affinity.PodAntiAffinity == nil {
			continue
		}
		for _, term := range spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			if slices.Max(s.countByDomain(term.LabelSelector, term.TopologyKey)) > 1 {
				err = errors.Join(err, fmt.Errorf("pods of %s share a %s", d.Name, term.TopologyKey))
			}
		}
	}
	return err
}

func (s *State) countByDomain(selector *metav1.LabelSelector, label string) []int {
	counts, pods := map[string]int{}, s.selected(selector)
	for _, node := range s.Nodes {
		counts[node.Labels[label]] += len(slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != node.Name }))
	}
	return slices.Sorted(maps.Values(counts))
}
