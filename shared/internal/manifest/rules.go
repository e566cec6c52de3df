package manifest

import (
	"regexp"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
	"github.com/fleetwright/fleetwright/shared/internal/model/commitment"
)

var (
	required = strict.Rule{Required: true}
	ignored  = strict.Rule{Ignored: true}
	switched = oneOf("enabled", "disabled")

	upToHundred = matching(`(100|`+belowHundred+`)%`, "a percentage up to 100%, such as 50%")

	// Names go in labels and tags, which is why they are shorter than Kubernetes allows.
	objectName = matching(`[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*`,
		"up to 63 lowercase letters, digits, hyphens and dots, with a letter or digit at each end")
	requestName = matching(`[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?`,
		"up to 63 letters, digits, hyphens, underscores and dots, with a letter or digit at each end")
	instanceID = matching(`i-([0-9a-f]{8}|[0-9a-f]{17})`, "an instance id such as i-0123456789abcdef0")
)

// Rules holds what can be checked of one field alone. The JSON Schemas are made from it too.
var Rules = warnIfEmpty(strict.Rules{
	"EC2NodeClass.metadata":    required,
	"EC2NodeClass.spec":        required,
	"EC2NodeClass.status":      ignored,
	"NodePool.metadata":        required,
	"NodePool.spec":            required,
	"NodePool.status":          ignored,
	"CapacityRequest.metadata": required,
	"CapacityRequest.status":   ignored,
	"Delete.target":            required,
	"Signal.spec":              required,

	"ObjectMeta.generateName": matching(`[A-Za-z0-9][-\w.]{0,52}`,
		"up to 53 letters, digits, hyphens, underscores and dots, starting with a letter or digit; 10 more are added"),
	"ObjectMeta.namespace":                  ignored,
	"ObjectMeta.uid":                        ignored,
	"ObjectMeta.generation":                 ignored,
	"ObjectMeta.resourceVersion":            ignored,
	"ObjectMeta.creationTimestamp":          ignored,
	"ObjectMeta.deletionTimestamp":          ignored,
	"ObjectMeta.deletionGracePeriodSeconds": ignored,
	"ObjectMeta.finalizers":                 ignored,
	"ObjectMeta.managedFields":              ignored,
	"ObjectMeta.ownerReferences":            ignored,
	"ObjectMeta.selfLink":                   ignored,
	"TemplateMeta.creationTimestamp":        ignored,

	"NodeClassSpec.subnetSelectorTerms":              {Required: true, Max: 30},
	"NodeClassSpec.securityGroupSelectorTerms":       {Max: 30},
	"NodeClassSpec.amiSelectorTerms":                 {Max: 30},
	"NodeClassSpec.capacityReservationSelectorTerms": {Max: 30},
	"NodeClassSpec.blockDeviceMappings":              {Max: 50},
	"NodeClassSpec.networkInterfaces":                {Max: 150},
	"NodeClassSpec.userData":                         {Verbatim: true},
	"NodeClassSpec.instanceStorePolicy":              oneOf("RAID0"),
	"NodeClassSpec.amiFamily":                        oneOf(api.AL2, api.AL2023, api.Bottlerocket, api.Custom, api.Windows2019, api.Windows2022, api.Windows2025),
	"NodeClassSpec.launchTemplate":                   matching(`[-\w()./]{3,128}`, "the name of a launch template"),
	"NodeClassSpec.role":                             matching(`([-\w+=,.@/]*/)?[-\w+=,.@]{1,64}`, "the role's name, not its ARN"),
	"NodeClassSpec.instanceProfile":                  matching(`[-\w+=,.@]{1,128}`, "the profile's name, not its ARN or path"),

	"SubnetSelectorTerm.id":                         id("subnet"),
	"SubnetSelectorTerm.tags":                       {Max: 20},
	"SecurityGroupSelectorTerm.id":                  id("sg"),
	"SecurityGroupSelectorTerm.tags":                {Max: 20},
	"AMISelectorTerm.id":                            id("ami"),
	"AMISelectorTerm.tags":                          {Max: 20},
	"AMISelectorTerm.owner":                         matching(`[0-9]{12}|[a-z][-a-z]*`, "an account id of 12 digits, self, amazon or aws-marketplace"),
	"ReservationSelectorTerm.id":                    id("cr"),
	"ReservationSelectorTerm.tags":                  {Max: 20},
	"ReservationSelectorTerm.ownerID":               matching(`[0-9]{12}`, "an account id of 12 digits"),
	"ReservationSelectorTerm.instanceMatchCriteria": oneOf("open", "targeted"),
	"PlacementGroupSelector.id":                     id("pg"),

	"MetadataOptions.httpEndpoint":             switched,
	"MetadataOptions.httpProtocolIPv6":         switched,
	"MetadataOptions.httpPutResponseHopLimit":  {Min: 1, Max: 64},
	"MetadataOptions.httpTokens":               oneOf("required", "optional"),
	"BlockDeviceMapping.deviceName":            needed(matching(`[\w/]{1,64}`, "a device such as /dev/xvda")),
	"BlockDeviceMapping.ebs":                   required,
	"EBS.snapshotID":                           id("snap"),
	"EBS.volumeType":                           oneOf("standard", "io1", "io2", "gp2", "gp3", "sc1", "st1"),
	"EBS.throughput":                           {Min: 125, Max: 2000},
	"EBS.volumeInitializationRate":             {Min: 100, Max: 300},
	"NetworkInterface.interfaceType":           needed(oneOf("interface", "efa-only")),
	"ConnectionTracking.tcpEstablishedTimeout": {Min: 60, Max: 432000},
	"ConnectionTracking.udpStreamTimeout":      {Min: 60, Max: 180},
	"ConnectionTracking.udpTimeout":            {Min: 30, Max: 60},
	"PodNetworking.reservedENIs":               {Max: 15},
	"CPUOptions.nestedVirtualization":          switched,
	"Kubelet.imageGCHighThresholdPercent":      {Max: 100},
	"Kubelet.imageGCLowThresholdPercent":       {Max: 100},
	"Kubelet.maxPods":                          {Hint: noFormulas + "; podsPerCore sets a limit for each vCPU, and the lower of the two applies"},
	"Kubelet.podsPerCore":                      {Hint: noFormulas},
	"Kubelet.registerWithTaints":               {Moved: "list the taints in the pool's spec.template.spec.taints"},
	"Kubelet.userData":                         {Moved: "indent it less, to make it spec.userData"},

	"NodePoolSpec.template":          required,
	"NodePoolSpec.weight":            {Min: 1, Max: 100},
	"NodePoolSpec.replicas":          {Max: MaxMachines},
	"ClaimTemplate.spec":             required,
	"ClaimTemplateSpec.nodeClassRef": required,
	"ClaimTemplateSpec.requirements": {Max: 100},
	"ClaimTemplateSpec.kubelet":      {Moved: "move it to the EC2NodeClass, as spec.kubelet"},
	"NodeClassRef.group":             oneOf(classGroup),
	"NodeClassRef.kind":              oneOf(api.KindNodeClass),
	"NodeClassRef.name":              required,
	"NodeClassRef.apiVersion":        {Moved: "replace it with group: " + classGroup},
	"Taint.key":                      required,
	"Taint.effect":                   needed(oneOf("NoSchedule", "PreferNoSchedule", "NoExecute")),
	"Taint.operator":                 {Moved: ofToleration},
	"Taint.tolerationSeconds":        {Moved: ofToleration},
	"Taint.timeAdded":                ignored,
	"Disruption.onDrift":             oneOf(api.Report, api.Replace),
	"Disruption.budgets":             {Max: 50},
	"Disruption.consolidationPolicy": oneOf("WhenEmptyOrUnderutilized", "WhenEmpty", "Balanced"),
	"Disruption.minimumSavings":      matching(`(100|[1-9]?[0-9])%`, "a whole percentage up to 100%, such as 10%"),
	"Budget.reasons":                 oneOf("Drifted", "Empty", "Underutilized"),
	"Requirement.key":                required,
	"Requirement.operator":           needed(oneOf(api.In, api.NotIn, api.Exists, api.DoesNotExist, api.Gt, api.Lt, api.Gte, api.Lte)),
	"Requirement.minValues":          {Min: 1, Max: 50},

	"RunnerProfile.metadata":           required,
	"RunnerProfile.spec":               required,
	"RunnerProfile.status":             ignored,
	"RunnerProfileSpec.nodePool":       required,
	"RunnerProfileSpec.repositories":   repositoryPatterns,
	"RunnerProfileSpec.maxHourlyPrice": {Like: dollars},
	"RunnerProfileSpec.scope":          oneOf(api.OrganizationScope, api.RepositoryScope),
	"RunnerProfileSpec.image":          runnerImages,
	"RunnerProfileSpec.labels":         runnerLabels,
	"RequestSpec.runnerImage":          runnerImages,
	"RunnerProfileSpec.maxRunners":     {Min: 1, Max: maxRunners},

	"Quota.metadata":         required,
	"Quota.spec":             required,
	"Quota.status":           ignored,
	"QuotaSpec.poolSelector": {Max: 20},
	"QuotaSpec.monthlySpend": {Like: "dollars with no currency sign, such as 20000"},
	"Standby.count":          {Required: true, Max: maxStandby},

	"Pricing.metadata":                 required,
	"Pricing.status":                   ignored,
	"PricingSpec.perNode":              {Like: "dollars an hour with no currency sign, such as 0.03"},
	"PricingSpec.burstableUtilization": upToHundred,
	"PricingSpec.generationPremium":    upToHundred,
	"PricingSpec.commitments":          {Max: commitment.Max},
	"Commitment.name":                  needed(requestName),
	"Commitment.hourlyCommitment":      {Required: true, Like: "dollars an hour with no currency sign, such as 12.50"},
	"Commitment.discount":              needed(matching(belowHundred+`%`, "a percentage below 100%, such as 28%")),
	"Commitment.requirements":          {Max: 100},

	"NodeOverlay.metadata":         required,
	"NodeOverlay.spec":             required,
	"NodeOverlay.status":           ignored,
	"NodeOverlaySpec.requirements": {Max: 100},
	"NodeOverlaySpec.price":        matching(`[0-9]{1,6}(\.[0-9]+)?`, dollars),
	"NodeOverlaySpec.priceAdjustment": matching(`[-+]`+decimal+`|\+`+decimal+`%|-(100|`+belowHundred+`)%`,
		"dollars or a percentage with a sign, such as +0.03 or -15%, and no less than -100%"),
	"NodeOverlaySpec.capacity": {Max: 100},
	"NodeOverlaySpec.weight":   {Min: 1, Max: 10_000},

	"RequestSpec.count":          {Min: 1, Max: MaxMachines},
	"RequestSpec.workloads":      {Max: MaxWorkloads},
	"RequestSpec.requirements":   {Max: 100},
	"RequestSpec.maxHourlyPrice": {Like: dollars},
	"RequestSpec.onLoss":         oneOf(api.ReportOnLoss, api.EndOnLoss),
	"Workload.name":              needed(requestName),
	"Workload.count":             {Min: 1, Max: MaxReplicas},
	"Ref.kind":                   needed(oneOf(slices.Concat(ConfigurationKinds, []api.Kind{api.KindRequest, api.KindNodeClaim})...)),
	"Ref.name":                   required,
	"SignalSpec.instanceID":      needed(instanceID),
	"SignalSpec.message":         {Verbatim: true},
	"SignalSpec.state":           needed(oneOf(api.SignalReady, api.SignalBusy, api.SignalDrained, api.SignalDone, api.SignalFailed)),
})

const (
	classGroup   = "karpenter.k8s.aws"
	dollars      = "dollars an hour with no currency sign, such as 0.50"
	decimal      = `([0-9]{1,6}(\.[0-9]+)?|\.[0-9]+)`
	belowHundred = `[0-9]{1,2}(\.[0-9]{1,6})?`
	noFormulas   = "Fleetwright evaluates no expressions"
	ofToleration = "remove it: it belongs to a pod's toleration, and a taint has only key, value and effect"
)

func oneOf[S ~string](values ...S) strict.Rule { return strict.Rule{Enum: names(values...)} }

func matching(pattern, like string) strict.Rule {
	return strict.Rule{Pattern: regexp.MustCompile("^(" + pattern + ")$"), Like: like}
}

func id(prefix string) strict.Rule {
	return matching(prefix+"-[0-9a-z]+", "one id, such as "+prefix+"-0123456789abcdef0")
}

func needed(r strict.Rule) strict.Rule {
	r.Required = true
	return r
}

// conform refuses text that breaks a rule, and reports whether it did not.
func conform(at strict.Field, text string, rule strict.Rule) bool {
	message, fix := rule.Fault(text)
	if message != "" {
		at.Refuse(message, fix)
	}
	return message == ""
}
