package state

import (
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

const (
	// growthMemory is how long a launch for pending pods says anything about the next.
	growthMemory = time.Hour
	// oneOccasion is the time within which launches count as one.
	oneOccasion = 10 * time.Second
	// maxGrowthSamples bounds the record.
	maxGrowthSamples = 12
)

// Growth holds what a pool's pods requested at its last launches for pending pods. Each sample is above the one before.
type Growth []GrowthSample

// GrowthSample is what a pool's pods requested at a time.
type GrowthSample struct {
	At         time.Time `json:"at"`
	Millicores int64     `json:"millicores"`
	Memory     int64     `json:"memory"`
}

// With returns the growth after one more launch.
func (g Growth) With(requests resources.Vector, now time.Time) Growth {
	next := GrowthSample{now, requests[resources.CPU], requests[resources.Memory]}
	g = slices.DeleteFunc(slices.Clone(g), func(s GrowthSample) bool { return now.Sub(s.At) > growthMemory || now.Sub(s.At) < oneOccasion })
	for len(g) > 0 && g.Last().Millicores >= next.Millicores && g.Last().Memory >= next.Memory {
		g = g[:len(g)-1] // it was a spike, or demand has fallen since
	}
	return append(g[max(len(g)+1-maxGrowthSamples, 0):], next)
}

// Last returns the newest sample, or the zero one.
func (g Growth) Last() GrowthSample {
	if len(g) == 0 {
		return GrowthSample{}
	}
	return g[len(g)-1]
}

// Expected returns how much more the pods are likely to request within a horizon: at the median pace of the steps, but no more
// than they have risen so far without the largest. So one spike or one new workload does not count as a trend.
func (g Growth) Expected(horizon time.Duration) (more resources.Vector) {
	if len(g) < 3 {
		return more
	}
	rise := func(of func(GrowthSample) int64) int64 {
		var largest int64
		var projected []int64
		for i, next := range g[1:] {
			step := of(next) - of(g[i])
			largest = max(largest, step)
			projected = append(projected, int64(float64(step)*float64(horizon)/float64(next.At.Sub(g[i].At))))
		}
		slices.Sort(projected)
		return max(min(projected[(len(projected)-1)/2], of(g.Last())-of(g[0])-largest), 0)
	}
	more[resources.CPU], more[resources.Memory] = rise(func(s GrowthSample) int64 { return s.Millicores }), rise(func(s GrowthSample) int64 { return s.Memory })
	return more
}

// NoteGrowth records a launch for pending pods, and forgets the pools that have had none for long.
func (s *ClusterStatus) NoteGrowth(pool string, requests resources.Vector, now time.Time) {
	all := map[string]Growth{pool: s.Growth[pool].With(requests, now)}
	for name, g := range s.Growth {
		if name != pool && now.Sub(g.Last().At) < growthMemory {
			all[name] = g
		}
	}
	s.Growth = all
}
