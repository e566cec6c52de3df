// Package price says what a machine costs: its list price, and what the bill adds to that.
// All amounts are in microdollars an hour, unless a name says otherwise.
package price

import "github.com/fleetwright/fleetwright/shared/api"

// List is what EC2 asks for an instance that runs Linux. It is stored at launch, and limits count it.
// That of a machine in a capacity reservation is zero, as the reservation is paid for already.
type List int64

// Effective is what a machine changes the bill by. It is looked up for each decision, and may be zero.
type Effective int64

func (p List) String() string      { return api.Price(p).String() }
func (p Effective) String() string { return api.Price(p).String() }

// Extras is what a machine costs besides its instance. Reports hold it in dollars, as Extras[float64].
type Extras[T int64 | float64] struct {
	Disks         T `json:"disks,omitempty"`
	PublicAddress T `json:"publicAddress,omitempty"`
	License       T `json:"license,omitempty"`
	CPUCredits    T `json:"cpuCredits,omitempty"`
	PerNode       T `json:"perNode,omitempty"`
}

// Total sums the parts.
func (e Extras[T]) Total() T { return e.Disks + e.PublicAddress + e.License + e.CPUCredits + e.PerNode }

// Plus returns e + times × o.
func (e Extras[T]) Plus(o Extras[T], times T) Extras[T] {
	return Extras[T]{
		e.Disks + times*o.Disks, e.PublicAddress + times*o.PublicAddress, e.License + times*o.License,
		e.CPUCredits + times*o.CPUCredits, e.PerNode + times*o.PerNode,
	}
}

// InDollars converts extras for a report.
func InDollars(e Extras[int64]) Extras[float64] {
	dollars := func(amount int64) float64 { return api.Price(amount).Dollars() }
	return Extras[float64]{dollars(e.Disks), dollars(e.PublicAddress), dollars(e.License), dollars(e.CPUCredits), dollars(e.PerNode)}
}
