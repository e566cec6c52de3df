package pods

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/fleetwright/fleetwright/shared/internal/decide/consolidation"
	"github.com/fleetwright/fleetwright/shared/internal/decide/scheduling"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// The reasons of pending pods that have a place.
const (
	Launching = "Launching"
	Joining   = "Joining"
	HasRoom   = "HasRoom"
)

// maxReport keeps a report well within one item. entryOverhead is about what an entry's JSON adds to its text.
const (
	maxReport     = 200 << 10
	entryOverhead = 70
)

// place is where a pending pod will go, or why it has nowhere.
type place struct{ machine, node, reason, message string }

func (pl place) isWarning() bool {
	return !slices.Contains([]string{Launching, Joining, HasRoom}, pl.reason)
}

// reportPods tells the pods' owners what the plan holds for each: in events, and for `fleetwright get pods`.
func (p *pass) reportPods(ctx context.Context) error {
	var report state.PodReport
	var events []*corev1.Event
	groups, size, pending := map[place]int{}, 0, 0
	add := func(pod *scheduling.Pod, pl place) {
		if pod.Spec.NodeName != "" {
			return // its machine's claim says why it has not moved
		}
		pending++
		if pl.isWarning() {
			events = append(events, eventAbout(pod.Pod, "Pod", corev1.EventTypeWarning, "FailedScheduling", pl.reason+": "+pl.message))
		} else if pl.reason == Joining {
			events = append(events, eventAbout(pod.Pod, "Pod", corev1.EventTypeNormal, "Nominated", pl.machine+": the pod will be bound to this machine"))
		}
		if size > maxReport {
			report.Omitted++
			return
		}
		if _, known := groups[pl]; !known {
			groups[pl], size = len(report.Groups), size+len(pl.message)+2*entryOverhead
			report.Groups = append(report.Groups, state.PodGroup{Machine: pl.machine, Node: pl.node, Reason: pl.reason, Message: pl.message})
		}
		group := &report.Groups[groups[pl]]
		group.Pods = append(group.Pods, state.PodRecord{Namespace: pod.Namespace, Name: pod.Name, Created: pod.CreationTimestamp.UTC()})
		size += len(pod.Namespace) + len(pod.Name) + entryOverhead
	}
	for _, u := range p.plan.Unplaced {
		add(u.Pod, place{reason: u.Reason.Code, message: u.Reason.Message})
	}
	for _, where := range p.plan.Placed {
		add(where.Pod, p.placeOf(where))
	}
	p.announce(ctx, events...)
	p.status.Pending = pending
	return p.storeReport(ctx, &report, func(s *state.ClusterStatus) *string { return &s.PodsDigest })
}

func (p *pass) placeOf(where scheduling.Placement) place {
	c := p.claims[where.Machine]
	switch why := p.status.Backoff[where.Pod.Shape]; {
	case where.Demand >= 0 && why.Code != "":
		return place{reason: why.Code, message: why.Message}
	case c != nil && c.Node.Waiting != "":
		return place{c.ID, where.Node, Joining, "its Node is not initialized: " + c.Node.Waiting}
	case c != nil:
		return place{c.ID, where.Node, Joining, "its machine is joining the cluster"}
	case where.Node != "":
		return place{node: where.Node, reason: HasRoom, message: "it fits on that Node; if kube-scheduler does not place it, its events say why"}
	default:
		return place{reason: Launching, message: "a machine is being launched for it"}
	}
}

// reportSavings stores the next moves and why machines stay, and shows on each pool whether its roll has halted.
func (p *pass) reportSavings(ctx context.Context, next []consolidation.Move, blocked []consolidation.Blocked) error {
	all, err := p.allClaims(ctx)
	if err != nil {
		return err
	}
	blocked = slices.DeleteFunc(blocked, func(b consolidation.Blocked) bool { return all[b.Claim] == nil })
	type key struct{ pool, reason, message string }
	var report state.SavingsReport
	for _, plan := range next {
		report.Next = append(report.Next, moveOf(plan))
	}
	groups, size, halted := map[key]int{}, 0, map[string]state.Reason{}
	for _, b := range blocked {
		k := key{all[b.Claim].Pool, b.Reason.Code, b.Reason.Message}
		if k.reason == consolidation.RollHalted {
			halted[k.pool] = b.Reason
		}
		if size > maxReport {
			report.Omitted++
			continue
		}
		if _, known := groups[k]; !known {
			groups[k], size = len(report.Groups), size+len(k.message)+2*entryOverhead
			report.Groups = append(report.Groups, state.BlockedGroup{Pool: k.pool, Reason: k.reason, Message: k.message})
		}
		report.Groups[groups[k]].Machines = append(report.Groups[groups[k]].Machines, b.Claim)
		size += len(b.Claim) + len(`"",`)
	}
	for _, pool := range p.tx.AllPools() {
		if pool.Static() || p.tx.UsageOf(pool.Name).Blocked == halted[pool.Name] {
			continue
		}
		err := p.update(ctx, state.Scope{Pools: []string{pool.Name}}, func(tx *state.Txn) error {
			if current := tx.Pool(pool.Name); current != nil {
				tx.SetBlocked(current, halted[pool.Name])
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return p.storeReport(ctx, &report, func(s *state.ClusterStatus) *string { return &s.SavingsDigest })
}

// storeReport writes a report unless its digest is the stored one.
func (p *pass) storeReport(ctx context.Context, report state.Record, digestIn func(*state.ClusterStatus) *string) error {
	text, _ := json.Marshal(report) // a record always encodes
	digest := digestOf(text)
	if *digestIn(&p.status) == digest {
		return nil
	}
	err := p.update(ctx, state.Scope{}, func(tx *state.Txn) error {
		*digestIn(tx.Cluster()) = digest
		tx.Put(tx.Cluster())
		tx.Put(report)
		return nil
	})
	if err != nil {
		return fmt.Errorf("storing a report: %w", err)
	}
	*digestIn(&p.status) = digest
	return nil
}

func digestOf(text []byte) string {
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}
