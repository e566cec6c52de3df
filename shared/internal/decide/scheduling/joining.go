package scheduling

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

// Karpenter's labels for the steps of a Node's joining, which other tools and users' own selectors rely on.
const (
	LabelRegistered  = "karpenter.sh/registered"
	LabelInitialized = "karpenter.sh/initialized"
)

// joiningLabels returns the labels that a Node gains as it joins, besides those of its claim. No launch can ask for them.
func joiningLabels(deployment string) map[string]string {
	return map[string]string{LabelRegistered: "true", LabelInitialized: "true", api.LabelDeployment: deployment}
}

// isOurLabel reports whether a label is one that every Node of ours has.
func isOurLabel(key string) bool {
	_, joining := joiningLabels("")[key]
	return joining || slices.Contains([]string{requirement.NodePool, requirement.NodeClass, api.LabelNodePool, corev1.LabelHostname}, key)
}

// transientTaints are on a new Node until Kubernetes, or a well-known agent, finds it fit for pods.
var transientTaints = []string{
	corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeNetworkUnavailable, "node.cloudprovider.kubernetes.io/uninitialized",
	"node.cilium.io/agent-not-ready", "cni.istio.io/not-ready", "ebs.csi.aws.com/agent-not-ready", "efs.csi.aws.com/agent-not-ready",
}

// IsTransient reports whether a taint on a new Node goes by itself. The prefix is the Node Readiness Controller's.
func IsTransient(taintKey string) bool {
	return slices.Contains(transientTaints, taintKey) || strings.HasPrefix(taintKey, "readiness.k8s.io/")
}
