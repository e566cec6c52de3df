// Package binpack chooses machines, and what goes on each, for the lowest hourly price.
//
// It works on shapes and counts, never single replicas, and on the few bins
// that no cheaper one dominates (model.go). A pattern is one machine with its
// load, and a layout is a plan made of patterns (layout.go). Three methods,
// each good where the others are weak, enter layouts in one contest:
//
//   - Pouring takes the best bargain of a machine again and again, and learns
//     from each layout which shapes are costly to place (pour.go, market.go,
//     fill.go). It suits many small shapes.
//   - Diving solves a linear program over patterns by column generation, keeps
//     its whole machines, and solves what is left (dive.go, relax.go,
//     simplex.go). It suits awkward sizes, and limits.
//   - Searching tries every set of machines for the replicas on the last few
//     (search.go, stow.go). It suits small requests, and is exact on tiny ones.
//
// The winner places the most replicas, and has the fewest machines among those
// within 0.5% of the cheapest (contest.go). If the limits left some out,
// everything is tried again with a growing charge on the room that a machine takes.
//
// Floating point only guides: every fit is decided in integers. Effort is
// counted in steps, not time, and a product is converted with float64 before it
// is added, which forbids fusing the two. So any processor gives the same plan.
//
// The constants below come from the time that a launch can afford, or from
// trials on package packtest's problems, which are the ones to repeat after a change.
package binpack

// nearPrice is how much dearer a plan may be for having fewer machines.
const nearPrice = 1.005

// Effort, in steps of a nanosecond or two.
const (
	// One attempt gets some 15 ms for a small request, 0.2 s for 10,000 replicas, and 2 s at most.
	baseWork       = 10_000_000
	workPerShape   = 200_000
	workPerReplica = 12_000
	maxWork        = 1_500_000_000
	// A search gets enough to be exact on a handful of replicas, and no one set of machines may use it up.
	searchWork = 1_000_000
	stowWork   = 30_000
)

// Found by trial.
const (
	// maxPours is where layouts stop improving.
	maxPours = 32
	// maxDiveShapes is where the work is better spent on pouring, as a pivot costs the square of the shapes.
	maxDiveShapes = 150
	// tolerance is the smallest share of a machine's cost that is worth chasing.
	tolerance = 0.001
	// bite is the share of the remaining price that a turn of a dive rounds up to. Less is slower and no cheaper.
	bite = 0.25
	// reserve is the share of the room that a relaxation holds back, as rounding needs a little more than it does.
	reserve = 0.005
	// swaps is the exchanges that follow a greedy fill. More cost more than they find.
	swaps = 2
)
