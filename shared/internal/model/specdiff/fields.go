package specdiff

import "github.com/fleetwright/fleetwright/shared/api"

// rule says how a field is compared, and what its change does.
type rule struct {
	effect Effect
	// spell gives equal values one spelling. Without it, a value is compared as written.
	spell speller
	// implied is the value that means the same as leaving the field out.
	implied string
	// secret values are never shown.
	secret bool
}

// classFields and poolFields class every leaf of the specs. A row for a map
// holds for each of its entries, and a row for a list compares it as one value.
var classFields = map[string]rule{
	"spec.tags": {effect: InPlace},

	// What these resolve to is compared instead.
	"spec.subnetSelectorTerms":              {effect: NoEffect, spell: set(asJSON[api.SubnetSelectorTerm])},
	"spec.securityGroupSelectorTerms":       {effect: NoEffect, spell: set(asJSON[api.SecurityGroupSelectorTerm])},
	"spec.amiSelectorTerms":                 {effect: NoEffect, spell: set(asJSON[api.AMISelectorTerm])},
	"spec.capacityReservationSelectorTerms": {effect: NoEffect, spell: set(asJSON[api.ReservationSelectorTerm])},
	"spec.amiMinimumAge":                    {effect: NoEffect, spell: duration, implied: "0s"},
	// The CNI adds and removes prefixes once a machine runs.
	"spec.ipPrefixCount": {effect: NoEffect, implied: "0"},
	// It says which disk to count as storage, and never reaches a machine.
	"spec.blockDeviceMappings[].rootVolume": {effect: NoEffect},

	"spec.amiFamily":                       {effect: Replaces},
	"spec.launchTemplate":                  {effect: Replaces},
	"spec.role":                            {effect: Replaces},
	"spec.instanceProfile":                 {effect: Replaces},
	"spec.userData":                        {effect: Replaces, secret: true},
	"spec.context":                         {effect: Replaces},
	"spec.associatePublicIPAddress":        {effect: Replaces},
	"spec.detailedMonitoring":              {effect: Replaces},
	"spec.instanceStorePolicy":             {effect: Replaces},
	"spec.placementGroupSelector.name":     {effect: Replaces},
	"spec.placementGroupSelector.id":       {effect: Replaces},
	"spec.networkInterfaces":               {effect: Replaces, spell: set(networkInterface)},
	"spec.cpuOptions.nestedVirtualization": {effect: Replaces, implied: "disabled"},

	"spec.podNetworking.prefixDelegation": {effect: Replaces},
	"spec.podNetworking.reservedENIs":     {effect: Replaces},

	"spec.metadataOptions.httpEndpoint":            {effect: Replaces},
	"spec.metadataOptions.httpProtocolIPv6":        {effect: Replaces},
	"spec.metadataOptions.httpPutResponseHopLimit": {effect: Replaces},
	"spec.metadataOptions.httpTokens":              {effect: Replaces},

	// The default for TCP differs between instance types, so none is implied.
	"spec.connectionTracking.tcpEstablishedTimeout": {effect: Replaces},
	"spec.connectionTracking.udpStreamTimeout":      {effect: Replaces, implied: "180"},
	"spec.connectionTracking.udpTimeout":            {effect: Replaces, implied: "30"},

	"spec.blockDeviceMappings[].deviceName":                   {effect: Replaces},
	"spec.blockDeviceMappings[].ebs.deleteOnTermination":      {effect: Replaces, implied: "true"},
	"spec.blockDeviceMappings[].ebs.encrypted":                {effect: Replaces, implied: "true"},
	"spec.blockDeviceMappings[].ebs.kmsKeyID":                 {effect: Replaces},
	"spec.blockDeviceMappings[].ebs.snapshotID":               {effect: Replaces},
	"spec.blockDeviceMappings[].ebs.volumeType":               {effect: Replaces},
	"spec.blockDeviceMappings[].ebs.volumeSize":               {effect: Replaces, spell: volumeSize},
	"spec.blockDeviceMappings[].ebs.volumeInitializationRate": {effect: Replaces},
	// These are gp3's baseline. Other volume types need a figure, or take none.
	"spec.blockDeviceMappings[].ebs.iops":       {effect: Replaces, implied: "3000"},
	"spec.blockDeviceMappings[].ebs.throughput": {effect: Replaces, implied: "125"},

	"spec.kubelet.clusterDNS":                  {effect: Replaces},
	"spec.kubelet.maxPods":                     {effect: Replaces},
	"spec.kubelet.podsPerCore":                 {effect: Replaces, implied: "0"},
	"spec.kubelet.kubeReserved":                {effect: Replaces, spell: quantity},
	"spec.kubelet.systemReserved":              {effect: Replaces, spell: quantity},
	"spec.kubelet.evictionHard":                {effect: Replaces, spell: threshold},
	"spec.kubelet.evictionSoft":                {effect: Replaces, spell: threshold},
	"spec.kubelet.evictionSoftGracePeriod":     {effect: Replaces, spell: duration},
	"spec.kubelet.evictionMaxPodGracePeriod":   {effect: Replaces, implied: "0"},
	"spec.kubelet.imageGCHighThresholdPercent": {effect: Replaces, implied: "85"},
	"spec.kubelet.imageGCLowThresholdPercent":  {effect: Replaces, implied: "80"},
	"spec.kubelet.cpuCFSQuota":                 {effect: Replaces, implied: "true"},
	"spec.kubelet.*":                           {effect: Replaces, spell: rawJSON},
}

var poolFields = map[string]rule{
	"spec.template.metadata.labels":         {effect: Replaces},
	"spec.template.metadata.annotations":    {effect: Replaces},
	"spec.template.spec.taints":             {effect: Replaces, spell: set(taint)},
	"spec.template.spec.startupTaints":      {effect: Replaces, spell: set(taint)},
	"spec.template.spec.nodeClassRef.group": {effect: Replaces, implied: "karpenter.k8s.aws"},
	"spec.template.spec.nodeClassRef.kind":  {effect: Replaces, implied: string(api.KindNodeClass)},
	"spec.template.spec.nodeClassRef.name":  {effect: Replaces},

	// A machine drifts only if its labels no longer meet them.
	"spec.template.spec.requirements": {effect: NoEffect, spell: set(requirementText)},

	// These are fixed for a machine at its launch.
	"spec.template.spec.expireAfter":            {effect: NoEffect, spell: duration, implied: string(api.Never)},
	"spec.template.spec.terminationGracePeriod": {effect: NoEffect, spell: duration},
	"spec.template.spec.readyTimeout":           {effect: NoEffect, spell: duration},

	// Standby machines are replaced by a rule of their own, and no other machine is touched.
	"spec.standby.count":     {effect: NoEffect},
	"spec.standby.resources": {effect: NoEffect, spell: quantity},
	"spec.standby.maxAge":    {effect: NoEffect, spell: duration, implied: string(api.Never)},
	"spec.standby.schedule":  {effect: NoEffect},
	"spec.standby.duration":  {effect: NoEffect, spell: duration},

	"spec.limits":                         {effect: NoEffect, spell: quantity},
	"spec.weight":                         {effect: NoEffect},
	"spec.replicas":                       {effect: NoEffect},
	"spec.disruption.onDrift":             {effect: NoEffect, implied: string(api.Report)},
	"spec.disruption.budgets":             {effect: NoEffect, spell: set(budget), implied: `[{"nodes":"10%"}]`},
	"spec.disruption.consolidationPolicy": {effect: NoEffect, implied: "WhenEmptyOrUnderutilized"},
	"spec.disruption.consolidateAfter":    {effect: NoEffect, spell: duration, implied: "0s"},
	"spec.disruption.minimumSavings":      {effect: NoEffect, implied: "10%"},
}
