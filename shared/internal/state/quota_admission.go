package state

import (
	"fmt"
	"maps"
	"slices"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
)

// MaxQuotasOverPool leaves half of a transaction's items free, since storing a pool or launching in it can write each of its quotas.
const MaxQuotasOverPool = 50

// ErrTooManyQuotas refuses a change that would put a pool under more than MaxQuotasOverPool.
var ErrTooManyQuotas = fmt.Errorf("the limit is %d: merge some quotas, or narrow their poolSelector", MaxQuotasOverPool)

// AdmitQuotas says whether applying manifests would put a pool under too many quotas. One that is under too many already may stay so.
func (tx *Txn) AdmitQuotas(docs []manifest.Document) error {
	if !slices.ContainsFunc(docs, func(doc manifest.Document) bool {
		kind := doc.Manifest.Ref().Kind
		return kind == api.KindQuota || kind == api.KindNodePool
	}) {
		return nil
	}
	tx.listings()
	selectors, labels := maps.Clone(tx.directory.Quotas), map[string]map[string]string{}
	for _, doc := range docs {
		switch m := doc.Manifest.(type) {
		case *api.Quota:
			put(&selectors, m.Metadata.Name, m.Spec.PoolSelector)
		case *api.NodePool:
			labels[m.Metadata.Name] = quotaLabels(m.Metadata.Labels, &m.Spec)
		case *api.Delete:
			if m.Target.Kind == api.KindQuota {
				delete(selectors, m.Target.Name)
			}
		}
	}
	if len(selectors) <= MaxQuotasOverPool {
		return nil
	}
	before := map[string]int{}
	for _, p := range tx.AllPools() {
		before[p.Name] = countSelecting(tx.directory.Quotas, p.quotaLabels())
		if labels[p.Name] == nil {
			labels[p.Name] = p.quotaLabels()
		}
	}
	for _, pool := range slices.Sorted(maps.Keys(labels)) {
		if n := countSelecting(selectors, labels[pool]); n > max(MaxQuotasOverPool, before[pool]) {
			return fmt.Errorf("pool %q would be under %d quotas, and %w", pool, n, ErrTooManyQuotas)
		}
	}
	return nil
}

func countSelecting(selectors map[string]map[string]string, labels map[string]string) (n int) {
	for _, selector := range selectors {
		if selects(selector, labels) {
			n++
		}
	}
	return n
}
