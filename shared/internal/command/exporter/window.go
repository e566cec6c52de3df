package exporter

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// windowSpan is how far back a summary's quantiles look, as in Karpenter.
const windowSpan = 10 * time.Minute

// window holds recent durations. Unlike a prometheus.Summary it dates each by when it ended, and not by when it was read.
type window []observation

type observation struct {
	at   time.Time
	took time.Duration
}

// recent drops what is too old.
func (w window) recent(now time.Time) window {
	return slices.DeleteFunc(w, func(o observation) bool { return now.Sub(o.at) > windowSpan })
}

// quantiles returns those that Karpenter's dashboards ask for, in seconds. Those of an empty window are NaN.
func (w window) quantiles() map[float64]float64 {
	slices.SortFunc(w, func(x, y observation) int { return cmp.Compare(x.took, y.took) })
	all := map[float64]float64{}
	for _, q := range []float64{0, 0.5, 0.9, 0.99, 1} {
		all[q] = math.NaN()
		if len(w) > 0 {
			all[q] = w[max(int(math.Ceil(q*float64(len(w))))-1, 0)].took.Seconds()
		}
	}
	return all
}
