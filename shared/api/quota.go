package api

// Quota limits several pools together.
type Quota struct {
	TypeMeta
	Metadata ObjectMeta  `json:"metadata"`
	Spec     QuotaSpec   `json:"spec"`
	Status   QuotaStatus `json:"status,omitzero"`
}

// Ref implements Manifest.
func (q *Quota) Ref() Ref { return Ref{KindQuota, q.Metadata.Name} }

// QuotaSpec says which pools are limited, and to what. Neither limit ever ends a machine.
type QuotaSpec struct {
	// PoolSelector selects the pools that have all of these metadata.labels. Empty: all pools.
	PoolSelector map[string]string `json:"poolSelector,omitempty"`
	// Limits is as a pool's, over all of the selected pools together.
	Limits Resources `json:"limits,omitempty"`
	// MonthlySpend is in dollars, by UTC month. Once it is spent, launches wait.
	MonthlySpend *Price `json:"monthlySpend,omitempty"`
}

// QuotaStatus reports what a quota's pools use.
type QuotaStatus struct {
	Pools []string `json:"pools,omitempty"`
	// Resources totals the capacity of their machines, with nodes and hourlyPrice.
	Resources Resources `json:"resources,omitempty"`
	// Spent is their cost in Month, such as 2026-12, in dollars. Both are set with monthlySpend, and updated each minute.
	Month      string     `json:"month,omitempty"`
	Spent      Price      `json:"spent,omitempty"`
	Conditions Conditions `json:"conditions,omitempty"`
}

// WithinBudget is the condition of a quota with monthlySpend. Launches wait while it is False.
const WithinBudget = "WithinBudget"

// A quota's events. Ready comes once a change is in force in all of its pools. NearlySpent and Spent come at 80% and 100% of its monthlySpend.
const (
	QuotaApplied     EventType = "Quota Applied"
	QuotaReady       EventType = "Quota Ready"
	QuotaNearlySpent EventType = "Quota NearlySpent"
	QuotaSpent       EventType = "Quota Spent"
	QuotaDeleted     EventType = "Quota Deleted"
)
