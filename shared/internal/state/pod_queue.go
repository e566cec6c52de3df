package state

import (
	"slices"
	"time"
)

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

// outdated reports whether the place differs from that of pods which have waited since a time, or is due for renewal.
func (w PodsWaiting) outdated(since, now time.Time) bool {
	return !since.Equal(w.Since) || !since.IsZero() && w.Until.Sub(now) < podsWaitingLife/2
}

// NeedsPodsQueued reports whether QueuePods would change anything.
func (tx *Txn) NeedsPodsQueued(oldest map[string]time.Time) bool {
	return len(tx.outdatedPodQueues(oldest)) > 0
}

func (tx *Txn) outdatedPodQueues(oldest map[string]time.Time) (queues []string) {
	for _, pool := range tx.PodPools() {
		if tx.UsageOf(pool).PodsWaiting.outdated(oldest[pool], tx.Now) {
			queues = append(queues, pool)
		}
		for _, q := range tx.QuotasOver(pool) {
			if q.PodsWaiting.outdated(oldest[q.Queue()], tx.Now) && !slices.Contains(queues, q.Queue()) {
				queues = append(queues, q.Queue())
			}
		}
	}
	return queues[:min(len(queues), maxQueueChanges)]
}

// QueuePods records, by queue, since when the oldest pod has waited for room, and takes pods out of all other
// queues. Younger demand then leaves the room to them, and standbys are not refilled. It returns the queues that changed.
func (tx *Txn) QueuePods(oldest map[string]time.Time) (changed []string) {
	changed = tx.outdatedPodQueues(oldest)
	for _, queue := range changed {
		var place PodsWaiting
		if since := oldest[queue]; !since.IsZero() {
			place = PodsWaiting{since.UTC(), tx.Now.Add(podsWaitingLife)}
		}
		if name, ofQuota := QuotaOfQueue(queue); ofQuota {
			tx.QuotaRecord(name).PodsWaiting = place
			tx.Put(tx.QuotaRecord(name))
			continue
		}
		u := tx.UsageOf(queue)
		u.PodsWaiting = place
		if place.Since.IsZero() {
			u.Head = Position{}
		}
		tx.Put(u)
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
