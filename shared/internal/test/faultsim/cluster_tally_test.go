package faultsim

import "net/http"

// clusterCounters must be exercised by an ordinary test run, and rareClusterCounters by one of ten times that.
var clusterCounters, rareClusterCounters []counter

func countedInCluster(name counter) counter {
	clusterCounters = append(clusterCounters, name)
	return name
}

func rareInCluster(name counter) counter {
	rareClusterCounters = append(rareClusterCounters, name)
	return name
}

var (
	clusterCalls      = countedInCluster("Kubernetes calls")
	passes            = countedInCluster("invocations of the pods function")
	overlappingPasses = countedInCluster("of them, beside another")
	podsBound         = countedInCluster("pods bound by us")
	adoptionsByPods   = countedInCluster("standbys adopted by pods")
	podsMoved         = countedInCluster("pods evicted for price or drift")
	evictionsRefused  = countedInCluster("evictions that a budget refused")
	podsDeleted       = rareInCluster("pods deleted at the end of a grace period")
	joinsTimedOut     = rareInCluster("machines that never joined")
	expiriesTimed     = rareInCluster("expiries timed after the faults")
	podsRolled        = rareInCluster("pods evicted for drift, with room to choose from")
	gracePeriodsCut   = rareInCluster("grace periods cut short")
	stuckDrains       = rareInCluster("drains left stuck")
	staticInCluster   = countedInCluster("seeds with a static pool in the cluster")
	nodesProtected    = countedInCluster("Nodes given do-not-disrupt")
	busyScaledDown    = rareInCluster("static machines with work that were scaled down")
	renames           = countedInCluster("pools renamed")
	limitsKept        = countedInCluster("seeds that settle under a limit")

	clusterOutages      = countedInCluster("outages of the API server")
	stalledWatches      = countedInCluster("spells of stale watches")
	expiredWatches      = countedInCluster("expiries of all watches")
	podsDeletedInFlight = countedInCluster("pending pods deleted")
	nodesDeleted        = countedInCluster("Nodes deleted by a user")

	movesByReason = map[string]counter{
		"Empty":                countedInCluster("moves of empty machines"),
		"Underutilized":        countedInCluster("moves of underused machines"),
		"Drifted":              countedInCluster("moves of drifted machines"),
		"Expired":              rareInCluster("moves of expired machines"),
		"Unhealthy":            rareInCluster("moves of unhealthy machines"),
		"Deleted":              countedInCluster("moves of a deleted pool's machines"),
		"ScheduledMaintenance": rareInCluster("moves ahead of maintenance"),
		"ScaledDown":           countedInCluster("moves that scale down"),
		"Unwanted":             rareInCluster("moves that call a replacement off"),
		"DaemonSetDoesNotFit":  rareInCluster("moves to make room for a DaemonSet"),
	}
	movesWithReplacements = countedInCluster("moves that launch replacements")
	movesUndone           = countedInCluster("moves undone")
	changesDuringMoves    = countedInCluster("changes and faults aimed at a move")

	crashesAfterTaint  = countedInCluster("crashes in a move, before a replacement is launched")
	crashesAfterLaunch = countedInCluster("crashes in a move, while replacements join")
	crashesInDrain     = countedInCluster("crashes in a move, while it drains")
	crashesAfterUndo   = rareInCluster("crashes in a move, once it is undone")

	crashesAround = map[struct{ verb, path string }]counter{
		{http.MethodGet, "limit="}:     countedInCluster("crashes around a list"),
		{http.MethodGet, "watch="}:     countedInCluster("crashes around a watch"),
		{http.MethodPatch, "/nodes/"}:  countedInCluster("crashes around a patch of a Node"),
		{http.MethodPatch, "/pods/"}:   rareInCluster("crashes around a patch of a pod"),
		{http.MethodDelete, "/nodes/"}: rareInCluster("crashes around a deletion of a Node"),
		{http.MethodPost, "/binding"}:  countedInCluster("crashes around a binding"),
		{http.MethodPost, "/eviction"}: countedInCluster("crashes around an eviction"),
		{http.MethodPost, "/events"}:   countedInCluster("crashes around an event"),
	}
)
