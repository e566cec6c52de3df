package api

// NodeOverlay changes the prices and extended resources that Fleetwright believes some instance types to have. It is Karpenter's.
type NodeOverlay struct {
	TypeMeta
	Metadata ObjectMeta        `json:"metadata"`
	Spec     NodeOverlaySpec   `json:"spec"`
	Status   NodeOverlayStatus `json:"status,omitzero"`
}

// Ref implements Manifest.
func (o *NodeOverlay) Ref() Ref { return Ref{KindNodeOverlay, o.Metadata.Name} }

// NodeOverlaySpec says which offerings are changed, and how.
type NodeOverlaySpec struct {
	// Requirements match the labels of a type and an offering, a pool's template labels and karpenter.sh/nodepool. Empty: everything.
	Requirements []Requirement `json:"requirements"`
	// Price replaces the list price, in dollars an hour.
	Price string `json:"price,omitempty"`
	// PriceAdjustment changes the list price by dollars or by a percentage, with a sign: +0.03 or -15%.
	PriceAdjustment string `json:"priceAdjustment,omitempty"`
	// Capacity sets extended resources and huge pages. Something on the Node must advertise them.
	Capacity Resources `json:"capacity,omitempty"`
	// Weight decides between overlays that match: the heaviest sets the price, and each resource.
	Weight *int `json:"weight,omitempty"`
}

// NodeOverlayStatus reports whether an overlay is in force. ValidationSucceeded is False for one that conflicts with another.
type NodeOverlayStatus struct {
	Conditions Conditions `json:"conditions,omitempty"`
}

// An overlay's events.
const (
	NodeOverlayApplied EventType = "NodeOverlay Applied"
	NodeOverlayDeleted EventType = "NodeOverlay Deleted"
)
