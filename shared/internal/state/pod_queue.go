package state

import "time"

// PodsWaiting is the place of pending pods in the queue for a pool's or a quota's room: that of the oldest of them.
type PodsWaiting struct {
	Since time.Time `json:"since"`
	// Until is renewed by the pods function, so that pods which can no longer be seen keep no room from others.
	Until time.Time `json:"until"`
}

const (
	podsWaitingLife = 6 * time.Minute
	// maxQueueChanges leaves room in a transaction. The next pass over the cluster changes the rest.
	maxQueueChanges = 40
)

// position is unset unless pods wait.
func (w PodsWaiting) position(now time.Time) Position {
	if !now.Before(w.Until) {
		return Position{}
	}
	return Position{Since: w.Since}
}

// update reports whether it changed anything.
func (w *PodsWaiting) update(since, now time.Time) bool {
	if since.Equal(w.Since) && (since.IsZero() || w.Until.Sub(now) > podsWaitingLife/2) {
		return false
	}
	*w = PodsWaiting{}
	if !since.IsZero() {
		*w = PodsWaiting{since.UTC(), now.Add(podsWaitingLife)}
	}
	return true
}

// QueuePods records, by queue, since when the oldest pod has waited for room, and takes pods out of all other
// queues. Younger demand then leaves the room to them, and standbys are not refilled. It returns the queues that changed.
func (tx *Txn) QueuePods(oldest map[string]time.Time) (changed []string) {
	for _, pool := range tx.PodPools() {
		if u := tx.UsageOf(pool); len(changed) < maxQueueChanges && u.PodsWaiting.update(oldest[pool], tx.Now) {
			if u.PodsWaiting.Since.IsZero() {
				u.Head = Position{}
			}
			changed = append(changed, pool)
			tx.Put(u)
		}
		for _, q := range tx.QuotasOver(pool) {
			if len(changed) < maxQueueChanges && q.PodsWaiting.update(oldest[q.Queue()], tx.Now) {
				changed = append(changed, q.Queue())
				tx.Put(q)
			}
		}
	}
	return changed
}

// PodsIn returns the place of pods in a pool's or a quota's queue.
func (tx *Txn) PodsIn(queue string) Position {
	if name, ofQuota := QuotaOfQueue(queue); ofQuota {
		return tx.QuotaRecord(name).PodsWaiting.position(tx.Now)
	}
	return tx.UsageOf(queue).PodsWaiting.position(tx.Now)
}
