package binpack

import (
	"github.com/bits-and-blooms/bitset"

	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// Problem is work to place, and the machines that it may go on.
type Problem struct {
	Items []Item
	Bins  []Bin
	Caps  []Cap
	// Headroom is what limits leave for the Uses of all machines. It may be negative, or close to resources.Unlimited.
	Headroom resources.Vector
	// Quick trades a little of the price for a tenth of the time.
	Quick bool
}

// Item is a number of replicas of one size. Several items may have the same size.
type Item struct {
	Size     resources.Vector
	Extended resources.Extended
	Count    int
	// Bins holds the indexes of the bins that the item may go in. Nil allows all.
	Bins *bitset.BitSet
}

// Cap limits what may share a machine: on one that carries any of the Owners, the Members add up to at most Max.
// An item that owns a cap of 1 and is its only member gets a machine for each replica.
type Cap struct {
	Owners []int
	// Members gives, in Count, what one replica of each item counts for.
	Members []Replicas
	Max     int
}

// Bin is an instance type.
type Bin struct {
	Holds    resources.Vector
	Extended resources.Extended
	// Price is positive.
	Price int64
	// Uses is what one machine takes from Headroom.
	Uses resources.Vector
}

// Group is a number of machines of one type that each carry the same replicas.
type Group struct {
	// Bin indexes Problem.Bins.
	Bin     int
	Count   int
	Planned []Replicas
}

// Replicas is a number of replicas of an item, which it names by its index.
type Replicas struct{ Item, Count int }
