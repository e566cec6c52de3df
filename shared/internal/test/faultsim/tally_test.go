package faultsim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
)

// counter is something that seeds must exercise, or the checks prove nothing about it.
type counter string

var counters []counter

func counted(name counter) counter {
	counters = append(counters, name)
	return name
}

var (
	steps                  = counted("scheduler steps")
	calls                  = counted("calls")
	overlappingInvocations = counted("invocations that overlap another of their function")
	requestsSent           = counted("requests")
	machinesLaunched       = counted("machines launched")
	packedMachines         = counted("machines that carry workloads")

	crashesBefore      = counted("crashes before a call")
	crashesAfter       = counted("crashes after a call")
	timeouts           = counted("invocations timed out")
	lostCalls          = counted("calls lost")
	lostReplies        = counted("replies lost")
	lateEffects        = counted("calls that took effect late")
	throttles          = counted("throttles")
	serverErrors       = counted("server errors")
	stalls             = counted("calls stalled")
	conflicts          = counted("transaction conflicts")
	halfVisible        = counted("transactions held half visible")
	duplicateMessages  = counted("messages duplicated")
	lateMessages       = counted("messages delayed")
	reorderedBatches   = counted("batches reordered")
	lostEvents         = counted("EC2 events lost")
	staleIndexes       = counted("seeds with stale indexes")
	lateVisibility     = counted("seeds with late visibility")
	shortages          = counted("waits for a shortage")
	bootFailures       = counted("boot failures")
	interruptions      = counted("machines interrupted, stopped or retired")
	distantMaintenance = counted("notices of maintenance that is weeks away")
	impairments        = counted("failed status checks")
	impairedStandbys   = counted("of them, of standbys")

	replays              = counted("launches replayed")
	tagSettlements       = counted("looks for a launch by its tag")
	sharedLaunches       = counted("machines of a launch shared with another request")
	allOrNothingLaunches = counted("all-or-nothing launches")
	limitsFilled         = counted("limits filled exactly")
	generatedNames       = counted("generated names")
	deletesFirst         = counted("Deletes before their request")
	leasesExpired        = counted("leases expired")
	signals              = counted("Signals")
	earlySignals         = counted("Signals before their claim was announced")
	replacements         = counted("machines replaced by a roll")
	rollsUndone          = counted("replacements called off")
	retags               = counted("machines retagged")
	oldAmongNew          = counted("invocations of an old release beside a new one")
	secondDeployments    = counted("seeds with a second deployment")
	foreignMachines      = counted("foreign machines")
	orphans              = counted("orphans planted")
	templatesDeleted     = counted("templates deleted")
	teardowns            = counted("seeds that end by deleting everything")
	teardownsTried       = counted("teardowns tried")
	destroys             = counted("teardowns that succeeded")
	secondClasses        = counted("deployments with a second class")
	reservedLaunches     = counted("launches into a reservation")
	variedLaunches       = counted("calls held to minValues")
	variedSpotLaunches   = counted("of them, for spot")
	budgetSchedules      = counted("budgets with a schedule")
	expiringStaticPools  = counted("static pools with expireAfter")
	largeInputs          = counted("inputs near their size limit")
	queuesTimed          = counted("queues timed after the faults")
	quotasFilled         = counted("quotas filled exactly, by several pools")
	standbysGivingWay    = counted("standbys that gave way")

	eventCounters = map[api.EventType]counter{
		api.RequestFulfilled: counted("Fulfilled events"),
		api.RequestFailed:    counted("Failed events"),
		api.RequestRenewed:   counted("Renewed events"),
		api.NodePoolPaused:   counted("Paused events"),
		api.NodeClaimAdopted: counted("Adopted events"),
		api.QuotaSpent:       counted("Spent events"),
		api.MessageRejected:  counted("Rejected events"),
	}
)

type tally map[counter]int

func (t tally) countIf(c counter, happened bool) {
	if happened {
		t[c]++
	}
}

func (t tally) String() string {
	var text strings.Builder
	for _, c := range slices.Concat(counters, clusterCounters, rareClusterCounters, handoverCounters) {
		if t[c] > 0 {
			fmt.Fprintf(&text, "%10d  %s\n", t[c], c)
		}
	}
	return text.String()
}
