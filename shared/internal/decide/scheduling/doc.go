// Package scheduling decides where pods go: onto room that exists or is in flight, or onto new machines. It is pure.
//
// A Cluster caches the objects that matter, and groups pods that are interchangeable into shapes (cluster.go, shape.go).
// It knows what the API server will make of a template (admission.go), what will replace a pod (successor.go),
// and what real Nodes have shown that their pools did not say (observations.go, allocatable.go, refusals.go).
// A simulation places pods on hosts, which are Nodes, machines that are launching, and machines that are only planned.
// Its filters are kube-scheduler's: those about one host (host.go, volumes.go), and those that count other pods (topology.go).
//
// Schedule tries, in turn:
//
//  1. The planned pods that are stored with machines in flight, so that nothing is bought twice.
//  2. The spare room of every host.
//  3. Each pool, by weight. Pods that spread or have affinity are given a domain, such as a zone (domains.go). Package
//     binpack then proposes the cheapest machines for them all (pack.go), and each proposed placement must pass the filters.
//     Pods that must share a machine with others are added one by one, and the machine grows to hold them (grow.go).
//
// As in Karpenter, preferences start as requirements. Steps 2 and 3 repeat with one fewer for the pods that are left (rules.go).
// A pod that others must follow goes where they can (ties.go). Last, replicas are parted where that costs nothing (spreading.go).
//
// The placeholders of CapacityBuffers take the same steps, after all real pods (buffers.go).
//
// A Scheduler also says what would happen if some Nodes left (whatif.go, scatter.go), or quickly about what that would cost (estimate.go).
package scheduling
