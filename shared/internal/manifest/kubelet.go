package manifest

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

var (
	reservable = oneOf("cpu", "memory", "ephemeral-storage", "pid")
	signals    = oneOf("memory.available", "nodefs.available", "nodefs.inodesFree", "imagefs.available", "imagefs.inodesFree", "pid.available")
	percentage = matching(`(100(\.0+)?|[0-9]{1,2}(\.[0-9]{1,9})?)%`, "a percentage up to 100%, or a quantity such as 500Mi")

	// kubeletSettings are the fields of KubeletConfiguration v1beta1. They serve only to catch typos.
	kubeletSettings = append(strict.Keys[api.Kubelet](), strings.Fields(`
		address allowedUnsafeSysctls authentication authorization cgroupDriver cgroupRoot cgroupsPerQOS clusterDomain
		configMapAndSecretChangeDetectionStrategy containerLogMaxFiles containerLogMaxSize containerLogMaxWorkers
		containerLogMonitorInterval containerRuntimeEndpoint contentType cpuCFSQuotaPeriod cpuManagerPolicy
		cpuManagerPolicyOptions cpuManagerReconcilePeriod crashLoopBackOff enableContentionProfiling
		enableControllerAttachDetach enableDebugFlagsHandler enableDebuggingHandlers enableProfilingHandler enableServer
		enableSystemLogHandler enableSystemLogQuery enforceNodeAllocatable eventBurst eventRecordQPS evictionMinimumReclaim
		evictionPressureTransitionPeriod failCgroupV1 failSwapOn featureGates fileCheckFrequency hairpinMode
		healthzBindAddress healthzPort httpCheckFrequency imageMaximumGCAge imageMinimumGCAge
		imagePullCredentialsVerificationPolicy imageServiceEndpoint iptablesDropBit iptablesMasqueradeBit
		kernelMemcgNotification kubeAPIBurst kubeAPIQPS kubeReservedCgroup kubeletCgroups localStorageCapacityIsolation
		logging makeIPTablesUtilChains maxOpenFiles maxParallelImagePulls memoryManagerPolicy memorySwap
		memoryThrottlingFactor mergeDefaultEvictionSettings nodeLeaseDurationSeconds nodeStatusMaxImages
		nodeStatusReportFrequency nodeStatusUpdateFrequency oomScoreAdj podCIDR podLogsDir podPidsLimit port
		preloadedImagesVerificationAllowlist protectKernelDefaults providerID qosReserved readOnlyPort registerNode
		registryBurst registryPullQPS reservedMemory reservedSystemCPUs resolvConf rotateCertificates runOnce
		runtimeRequestTimeout seccompDefault serializeImagePulls serverTLSBootstrap showHiddenMetricsForVersion
		shutdownGracePeriod shutdownGracePeriodByPodPriority shutdownGracePeriodCriticalPods singleProcessOOMKill
		staticPodPath staticPodURL staticPodURLHeader streamingConnectionIdleTimeout syncFrequency systemCgroups
		systemReservedCgroup tlsCertFile tlsCipherSuites tlsMinVersion tlsPrivateKeyFile topologyManagerPolicy
		topologyManagerPolicyOptions topologyManagerScope tracing userNamespaces volumePluginDir volumeStatsAggPeriod`)...)
)

func checkKubelet(at strict.Field, k *api.Kubelet) {
	for i, address := range k.ClusterDNS {
		if ip, err := netip.ParseAddr(address); err != nil || ip.Zone() != "" {
			at.Key("clusterDNS").Index(i).Refuse(fmt.Sprintf("%.64q is not an IP address", address), "write one address an item, such as 10.100.0.10")
		}
	}
	checkReserved(at.Key("kubeReserved"), k.KubeReserved)
	checkReserved(at.Key("systemReserved"), k.SystemReserved)
	checkThresholds(at.Key("evictionHard"), k.EvictionHard)
	checkThresholds(at.Key("evictionSoft"), k.EvictionSoft)
	checkGracePeriods(at, k)
	if high, low := k.ImageGCHighThresholdPercent, k.ImageGCLowThresholdPercent; high != nil && low != nil && *high <= *low {
		at.Key("imageGCHighThresholdPercent").Refuse("must be more than imageGCLowThresholdPercent", "raise it, or lower the other")
	}
	for key := range sorted(k.Other) {
		if !checkOtherSetting(at.Key(key), key) {
			delete(k.Other, key) // or it would be refused again, as one that the family lacks
		}
	}
}

func checkReserved(at strict.Field, reserved api.Resources) {
	for key, q := range sorted(reserved) {
		if !conform(at.Key(key), key, reservable) {
			continue
		}
		if strings.ContainsAny(string(q), "(*/?") {
			at.Key(key).Refuse(fmt.Sprintf("%.64q is not a quantity", q), "write one, or remove it for a default that grows with the machine: "+noFormulas)
			continue
		}
		name, ok := resources.Named(key)
		if !ok {
			name = resources.Pods // pid is a count too
		}
		if n, _ := amount(at.Key(key), name, q); unitless(name, n) {
			at.Key(key).Warn(unitlessFault(q))
		}
	}
}

func checkThresholds(at strict.Field, thresholds map[string]string) {
	for key, value := range sorted(thresholds) {
		switch at := at.Key(key); {
		case !conform(at, key, signals):
		case strings.HasSuffix(value, "%"):
			conform(at, value, percentage)
		default:
			amount(at, resources.Memory, api.Quantity(value))
		}
	}
}

func checkGracePeriods(at strict.Field, k *api.Kubelet) {
	for key := range sorted(k.EvictionSoft) {
		if k.EvictionSoftGracePeriod[key] == "" {
			at.Key("evictionSoft", key).Refuse("has no grace period", "add the same key to evictionSoftGracePeriod")
		}
	}
	for key, period := range sorted(k.EvictionSoftGracePeriod) {
		at := at.Key("evictionSoftGracePeriod", key)
		checkSpan(at, period, orZero)
		if _, ok := k.EvictionSoft[key]; !ok {
			at.Refuse("has no threshold", "add the same key to evictionSoft")
		}
	}
}

// checkOtherSetting tells a setting that is newer than our list from a slip.
func checkOtherSetting(at strict.Field, key string) bool {
	switch near := strict.Nearest(key, kubeletSettings); {
	case slices.Contains(kubeletSettings, key):
		return true
	case slices.Contains(strict.Keys[api.NodeClassSpec](), key):
		at.Refuse("is not a kubelet setting", "indent it less, to make it spec."+key)
	case near != "":
		at.Refuse("is not a kubelet setting", "did you mean "+near+"?")
	case conform(at, key, settingName):
		at.Warn("is not a kubelet setting that Fleetwright knows, and is passed on unchecked", "check it against your kubelet's version")
		return true
	}
	return false
}

var settingName = matching(`[a-z][A-Za-z0-9]{0,63}`, "a field of KubeletConfiguration, such as registryPullQPS")
