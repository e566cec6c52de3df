package binpack

import "github.com/fleetwright/fleetwright/shared/internal/model/resources"

// amounts is a resources.Vector cut down to the resources that matter to one problem.
type amounts []int64

func pick(v *resources.Vector, names []resources.Name) amounts {
	a := make(amounts, len(names))
	for d, n := range names {
		a[d] = max(v[n], 0)
	}
	return a
}

// withExtended returns a with one more amount for each name.
func (a amounts) withExtended(e resources.Extended, names []string) amounts {
	for _, name := range names {
		a = append(a, max(e[name], 0))
	}
	return a
}

// holds returns how many of each fit in a, up to most.
func (a amounts) holds(each amounts, most int) int {
	for d, size := range each {
		if size > a[d] {
			return 0
		}
	}
	for d, size := range each {
		if size > 0 {
			most = int(min(int64(most), a[d]/size))
		}
	}
	return most
}

func (a amounts) covers(b amounts) bool {
	for d, size := range b {
		if size > a[d] {
			return false
		}
	}
	return true
}

func (a amounts) value(rates []float64) (sum float64) {
	for d, rate := range rates {
		sum += float64(rate * float64(a[d]))
	}
	return sum
}

func (a amounts) add(each amounts, times int) {
	for d, size := range each {
		a[d] += size * int64(times)
	}
}
