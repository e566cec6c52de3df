package manifest

import "github.com/fleetwright/fleetwright/shared/internal/manifest/strict"

// ifEmpty lists, by outcome, the single values whose absence changes what is launched or spent.
// A key with nothing after it is what a script's unset variable leaves, so it gets a warning.
var ifEmpty = map[string][]string{
	"there is no such limit":                                     {"RequestSpec.maxHourlyPrice", "ClaimTemplateSpec.expireAfter"},
	"there is no such limit, unless the request has one already": {"RequestSpec.lease"},

	"it counts as 1":                               {"RequestSpec.count", "Workload.count"},
	"a lost machine is only reported":              {"RequestSpec.onLoss"},
	"any pool may be used":                         {"RequestSpec.nodePool"},
	"the request may be filled in part":            {"RequestSpec.allOrNothing"},
	"the request has 1h to be filled":              {"RequestSpec.deadline"},
	"the pool is not static, and cannot become so": {"NodePoolSpec.replicas"},
	"the pool comes after weighted ones":           {"NodePoolSpec.weight"},
	"machines end with no time to drain":           {"ClaimTemplateSpec.terminationGracePeriod"},
	"machines are ready once they run":             {"ClaimTemplateSpec.readyTimeout"},
	"drifted machines are only reported":           {"Disruption.onDrift"},
	"a move must save 10%":                         {"Disruption.minimumSavings"},
	"the budget allows 10% of machines":            {"Budget.nodes"},
	"the budget applies at all times":              {"Budget.schedule", "Budget.duration"},
	"one value is enough":                          {"Requirement.minValues"},
	"new images are used at once":                  {"NodeClassSpec.amiMinimumAge"},
	"the subnet decides":                           {"NodeClassSpec.associatePublicIPAddress"},
	"instance storage is left unused":              {"NodeClassSpec.instanceStorePolicy"},
	"it selects no placement group":                {"PlacementGroupSelector.name", "PlacementGroupSelector.id"},
	"the volume is encrypted":                      {"EBS.encrypted"},
	"the volume does not use your own key":         {"EBS.kmsKeyID"},

	"no fee is counted":              {"PricingSpec.perNode"},
	"credits are priced at 50% use":  {"PricingSpec.burstableUtilization"},
	"generations are worth the same": {"PricingSpec.generationPremium"},
	"it changes no price":            {"NodeOverlaySpec.price", "NodeOverlaySpec.priceAdjustment"},
	"weighted overlays come first":   {"NodeOverlaySpec.weight"},

	"spending is not limited":          {"QuotaSpec.monthlySpend"},
	"standby machines never age":       {"Standby.maxAge"},
	"standby machines are always kept": {"Standby.schedule", "Standby.duration"},

	"machines may cost any price":               {"RunnerProfileSpec.maxHourlyPrice"},
	"the class's own image and script are used": {"RunnerProfileSpec.image", "RequestSpec.runnerImage"},
	"the profile's default applies": {
		"RunnerProfileSpec.allowPublic", "RunnerProfileSpec.scope", "RunnerProfileSpec.runnerGroup",
		"RunnerProfileSpec.maxRunners", "RunnerProfileSpec.jobTimeout", "RunnerProfileSpec.rerunInterrupted", "RunnerProfileSpec.spot",
	},
	"it does not narrow the term": {
		"SubnetSelectorTerm.id", "SecurityGroupSelectorTerm.id", "SecurityGroupSelectorTerm.name",
		"AMISelectorTerm.alias", "AMISelectorTerm.id", "AMISelectorTerm.name", "AMISelectorTerm.owner", "AMISelectorTerm.ssmParameter",
		"ReservationSelectorTerm.id", "ReservationSelectorTerm.ownerID", "ReservationSelectorTerm.instanceMatchCriteria",
	},
	"the default applies": {
		"NodeClassSpec.context", "NodeClassSpec.detailedMonitoring", "NodeClassSpec.ipPrefixCount", "CPUOptions.nestedVirtualization",
		"MetadataOptions.httpEndpoint", "MetadataOptions.httpProtocolIPv6", "MetadataOptions.httpPutResponseHopLimit", "MetadataOptions.httpTokens",
		"BlockDeviceMapping.rootVolume", "EBS.deleteOnTermination", "EBS.iops", "EBS.throughput", "EBS.snapshotID",
		"EBS.volumeType", "EBS.volumeSize", "EBS.volumeInitializationRate", "NetworkInterface.networkCardIndex", "NetworkInterface.deviceIndex",
		"ConnectionTracking.tcpEstablishedTimeout", "ConnectionTracking.udpStreamTimeout", "ConnectionTracking.udpTimeout",
		"Kubelet.maxPods", "Kubelet.podsPerCore", "Kubelet.evictionMaxPodGracePeriod", "Kubelet.cpuCFSQuota",
		"PodNetworking.prefixDelegation", "PodNetworking.reservedENIs",
		"Kubelet.imageGCHighThresholdPercent", "Kubelet.imageGCLowThresholdPercent",
	},
}

func warnIfEmpty(rules strict.Rules) strict.Rules {
	for outcome, fields := range ifEmpty {
		for _, field := range fields {
			rule := rules[field]
			rule.IfEmpty = outcome
			rules[field] = rule
		}
	}
	return rules
}
