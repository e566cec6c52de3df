// Package binpack chooses machines, and what goes on each, for the lowest hourly price.
//
// This is variable-sized vector bin packing. It works on shapes and counts, never single replicas, and
// on the few bin types that no cheaper one dominates (model.go). A pattern is one machine with its load,
// and a solution is made of patterns (solution.go). Three methods, each good where the others are weak,
// add solutions to one set of incumbents:
//
//   - A greedy heuristic with sequential value correction takes the pattern with the most value for its
//     cost again and again, and learns from each solution which shapes are costly to place (greedy.go,
//     duals.go, knapsack.go). It suits many small shapes.
//   - A diving heuristic solves the LP relaxation by column generation, fixes its whole machines, and
//     solves what is left (dive.go, relax.go, simplex.go). It suits awkward sizes, and limits.
//   - Branch and bound tries every set of machines for the replicas on the last few (branchandbound.go,
//     backtrack.go). It suits small requests, and is exact on tiny ones.
//
// An item may be held to some of the bins, and caps limit what shares a machine (caps.go). All three
// methods keep to both, which is how pods' selectors, zones and anti-affinity reach the packer.
//
// The best solution places the most replicas, and has the fewest machines among those within 0.5% of
// the cheapest (incumbents.go). If the limits left replicas out, everything is tried again with a
// growing penalty on the headroom that a machine takes.
//
// Floating point only guides: every fit is decided in integers. Effort is
// counted in steps, not time, and a product is converted with float64 before it
// is added, which forbids fusing the two. So any processor gives the same plan.
//
// The constants below come from the time that a launch can afford, or from
// trials on package binpacktest's problems, which are the ones to repeat after a change.
package binpack

// nearPrice is how much more a plan may cost for having fewer machines.
const nearPrice = 1.005

// Effort, in steps of a nanosecond or two.
const (
	// One attempt gets some 15 ms for a small request, 0.2 s for 10,000 replicas, and 2 s at most.
	baseSteps       = 10_000_000
	stepsPerShape   = 200_000
	stepsPerReplica = 12_000
	maxSteps        = 1_500_000_000
	// A search gets enough to be exact on a handful of replicas, and no one set of machines may use it up.
	branchSteps    = 1_000_000
	backtrackSteps = 30_000
)

// Found by trial.
const (
	// maxGreedyRounds is where solutions stop improving.
	maxGreedyRounds = 32
	// maxDiveShapes is where the steps are better spent on the greedy heuristic, as a pivot costs the square of the shapes.
	maxDiveShapes = 150
	// tolerance is the smallest share of a machine's cost that is worth chasing.
	tolerance = 0.001
	// roundUpFraction is the share of the remaining price that a turn of a dive rounds up to. Less is slower and no cheaper.
	roundUpFraction = 0.25
	// headroomReserve is the share of the room that a relaxation holds back, as rounding needs a little more than it does.
	headroomReserve = 0.005
	// swaps is the exchanges that follow a greedy fill. More cost more than they find.
	swaps = 2
)
