package state

import "slices"

// InstanceLog is the recent changes to a request's set of machines. Events list that set, and reading every
// claim for each would cost more the larger the request. Older changes are folded into an InstanceList.
type InstanceLog struct {
	Added   []string `json:"added,omitempty"`
	Removed []string `json:"removed,omitempty"`
	// Folded is set while the request has an InstanceList.
	Folded bool `json:"folded,omitempty"`
}

// InstanceList holds the ids of a large request's machines, before the changes in its InstanceLog.
type InstanceList struct {
	Versioned
	Request string   `json:"request"`
	IDs     []string `json:"ids"`
}

// maxInstanceLog balances the size of the request, which every claim's change rewrites, against how often the list is.
const maxInstanceLog = 64

// InstancesOf returns the ids of a request's machines, sorted. It reports whether they are as many as the request counts.
func (tx *Txn) InstancesOf(r *Request) (ids []string, complete bool) {
	ids = slices.Clone(r.Instances.Added)
	if r.Instances.Folded {
		ids = append(ids, tx.instanceList(r).IDs...)
	}
	ids = slices.DeleteFunc(ids, func(id string) bool { return slices.Contains(r.Instances.Removed, id) })
	slices.Sort(ids)
	ids = slices.Compact(ids)
	return ids, len(ids) == r.Machines
}

func (tx *Txn) instanceList(r *Request) *InstanceList {
	if tx.lists[r.Name] == nil {
		tx.lists[r.Name] = &InstanceList{Request: r.Name}
		if r.Instances.Folded {
			tx.unread = append(tx.unread, tx.lists[r.Name])
		}
	}
	return read(tx.Snapshot, tx.lists[r.Name])
}

// logInstance notes that a request has gained a machine or, with sign -1, lost one. Its counts are already up to date.
func (tx *Txn) logInstance(r *Request, id string, sign int) {
	log := &r.Instances
	switch i := slices.Index(log.Added, id); {
	case sign > 0:
		log.Added = append(log.Added, id)
		log.Removed = slices.DeleteFunc(log.Removed, func(removed string) bool { return removed == id })
	case i >= 0:
		log.Added = slices.Delete(log.Added, i, i+1)
	case log.Folded:
		log.Removed = append(log.Removed, id)
	}
	switch {
	case r.Machines == 0 && log.Folded:
		tx.Delete(tx.instanceList(r))
		*log = InstanceLog{}
	case len(log.Added)+len(log.Removed) > maxInstanceLog:
		list := tx.instanceList(r)
		list.IDs, _ = tx.InstancesOf(r)
		tx.Put(list)
		*log = InstanceLog{Folded: true}
	}
}
