// Package audit works out what a cluster costs, and what it would cost with us. It is pure.
//
// Each Node becomes a claim (machines.go) in one of the cluster's pools (pools.go). The workers' own decisions then run on paper
// until they start no move (simulate.go, moves.go, parts.go). A blocker or an option is an edit, after which they run again (blockers.go, holds.go, options.go).
package audit

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/provisioning"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/instancetype"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// Input is what an audit is made from.
type Input struct {
	*Inventory
	Catalog *instancetype.Catalog
	Region  string
	Now     time.Time
	// Exhaustive has all of a large cluster simulated, and not a sample.
	Exhaustive bool
	// Progress, if set, is told of each step as it begins.
	Progress func(step string)
}

// auditor is one audit under way.
type auditor struct {
	Input
	report  Report
	planner *provisioning.Planner
	setup
	// held holds what keeps each of today's Nodes, by its name. neverConsolidated names the pools whose own settings keep theirs.
	held              map[string][]hold
	neverConsolidated map[string]bool
	// today is the cluster in parts, of which the first simulated are brought to rest.
	today     outcome
	simulated int
	// daemons holds the newest pod of each DaemonSet, which new Nodes get a copy of.
	daemons map[string]*scheduling.Pod
	// successorRequests holds those of the pods that would come back larger.
	successorRequests map[types.NamespacedName]resources.Vector
	// surging holds, by Node, the PodDisruptionBudgets that allow an eviction only once a successor runs.
	surging map[string][]string
	// serial numbers the planned launches and machines.
	serial int
}

// Run audits a cluster. It uses up the inventory.
func Run(in Input) *Report {
	a := &auditor{
		Input: in, planner: provisioning.New(deployment.Deployment{Name: "audit", Region: in.Region}, in.Catalog), daemons: map[string]*scheduling.Pod{},
		report: Report{
			Unsupported: append([]Unsupported{}, in.unsupported...), Unknown: append([]Unknown{}, in.Unknown...),
			Notes: []string{}, Unpriced: []Unpriced{}, Fargate: []string{}, Pending: []string{},
		},
	}
	if in.hasBuffers {
		a.report.Unknown = append(a.report.Unknown, Unknown{"capacitybuffers", "the room that they keep is not simulated, and would take some of the saving"})
	}
	a.reviewPods()
	a.findSuccessors()
	machines := a.priceNodes()
	a.setUp(machines)
	a.findHolds(machines)
	a.partition(machines)

	a.step("simulating consolidation")
	rest := a.likeliestRest()
	a.describe(rest)
	a.report.LaterHourlyPrice = max(a.report.HourlyPrice-a.try(rest, scenario{patient: true}, (*machine).listPrice).saving, 0)
	a.report.LowerBound = min(a.report.LowerBound, a.report.LaterHourlyPrice)
	a.noteConditions(rest)
	a.step("pricing blockers")
	a.report.Blockers = largestFirst(a.blockers(rest))
	a.step("pricing options")
	a.report.Options = largestFirst(a.options(rest))
	return &a.report
}

func (a *auditor) step(name string) {
	if a.Progress != nil {
		a.Progress(name)
	}
}

// reviewPods finds the DaemonSets, and the pods that have no Node. To launch for those would compare unlike with unlike.
func (a *auditor) reviewPods() {
	onMissingNodes := 0
	for name := range a.pods {
		switch pod := a.cluster.Pod(name.Namespace, name.Name); {
		case pod == nil:
		case pod.IsDaemon():
			owner := workloadOf(pod).qualifiedName()
			if newest := a.daemons[owner]; newest == nil || cmp.Or(pod.CreationTimestamp.Compare(newest.CreationTimestamp.Time), cmp.Compare(pod.Name, newest.Name)) > 0 {
				a.daemons[owner] = pod
			}
		case pod.Spec.NodeName == "":
			a.report.Pending = append(a.report.Pending, name.String())
		case a.cluster.Node(pod.Spec.NodeName) == nil:
			onMissingNodes++
		}
	}
	if onMissingNodes > 0 {
		a.notef("These figures leave out %s on Nodes that are not in the input. If it is a dump, check that it has all the Nodes.", plural.Count(onMissingNodes, "pod"))
	}
	slices.Sort(a.report.Pending)
	for _, owner := range slices.Sorted(maps.Keys(a.daemons)) {
		a.inferDaemonSet(a.daemons[owner])
	}
}

// leastSaving is a dollar a month.
const leastSaving = api.Dollar / HoursInMonth

// HoursInMonth is AWS's own figure.
const HoursInMonth = 730

func largestFirst(savings []Saving) []Saving {
	savings = slices.DeleteFunc(append([]Saving{}, savings...), func(s Saving) bool { return s.HourlyPrice < leastSaving })
	slices.SortFunc(savings, func(x, y Saving) int {
		return cmp.Or(cmp.Compare(y.HourlyPrice, x.HourlyPrice), cmp.Compare(x.Kind, y.Kind), cmp.Compare(x.Name, y.Name))
	})
	return savings
}
