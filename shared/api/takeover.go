package api

// AnnotationSpec holds YAML that is merged over the spec of a class, pool or overlay in a cluster.
// It is for Fleetwright's own fields, which Karpenter's CRDs drop.
const AnnotationSpec = "fleetwright/spec"

// Events about machines that change hands and go on running. The detail is the NodeClaim.
const (
	NodeClaimTakenOver  EventType = "NodeClaim TakenOver"
	NodeClaimHandedBack EventType = "NodeClaim HandedBack"
)
