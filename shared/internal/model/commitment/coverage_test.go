package commitment_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/commitment"
	"github.com/fleetwright/fleetwright/shared/internal/model/price"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

func only(key, value string) []api.Requirement {
	return []api.Requirement{{Key: key, Operator: api.In, Values: []string{value}}}
}

// newCoverage covers $1 of any use and $0.50 of m6i's. They are listed in the opposite of AWS's order.
func newCoverage() *commitment.Coverage {
	return commitment.New([]api.Commitment{
		{Name: "compute", HourlyCommitment: 750_000, Discount: "25%"},
		{Name: "m6i", HourlyCommitment: 300_000, Discount: "40%", Requirements: only(requirement.Family, "m6i")},
	})
}

func useOf(c *commitment.Coverage, family string, list price.List) commitment.Use {
	matches := func(s requirement.Split) bool {
		return s.OfType.Matches(requirement.Labels{requirement.Family: family})
	}
	return commitment.Use{Eligible: c.Eligible(matches), List: list}
}

func TestTheNarrowerCommitmentAppliesFirst(t *testing.T) {
	for name, test := range map[string]struct {
		m6i, c7g int
		covered  int64
		used     string
	}{
		"nothing runs":                    {0, 0, 0, "m6i 0, compute 0"},
		"a family uses its own plan":      {4, 0, 400_000, "m6i 0.24, compute 0"},
		"and then the general one":        {7, 0, 700_000, "m6i 0.3, compute 0.15"},
		"which others cannot do backward": {0, 12, 1_000_000, "m6i 0, compute 0.75"},
		"both are used up":                {10, 10, 1_500_000, "m6i 0.3, compute 0.75"},
	} {
		c := newCoverage()
		c.Add(useOf(c, "c7g", 100_000), test.c7g)
		c.Add(useOf(c, "m6i", 100_000), test.m6i)
		var used []string
		for _, s := range c.Statuses() {
			used = append(used, s.Name+" "+s.Used.String())
		}
		if got := strings.Join(used, ", "); c.Covered() != test.covered || got != test.used {
			t.Errorf("%s: %d is covered, and the use is %s", name, c.Covered(), got)
		}
	}
}

func TestTheNextMachineIsFreeUntilTheCommitmentEnds(t *testing.T) {
	c := newCoverage()
	c7g, m6i := useOf(c, "c7g", 300_000), useOf(c, "m6i", 200_000)
	family, general := c.WithRoom()[0], c.WithRoom()[1]
	got := fmt.Sprint(c.Gain(c7g, 3), c.Gain(c7g, 4), c.Fills(general, c7g), c.Fills(family, c7g), c.Fills(family, m6i), c.Fills(general, m6i), c.Room())
	if want := "900000 1000000 3 0 3 0 1500000"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	c.Add(c7g, 4)
	if c.Gain(c7g, 1) != 0 || c.Without(c7g).Gain(c7g, 1) != 100_000 || c.Gain(c7g, 1) != 0 || len(c.WithRoom()) != 1 {
		t.Errorf("with four machines the next gains %d, and with three %d", c.Gain(c7g, 1), c.Without(c7g).Gain(c7g, 1))
	}
}

func TestALicenseIsCoveredLastAndAtNoDiscount(t *testing.T) {
	c := newCoverage()
	windows := useOf(c, "c5", 400_000)
	windows.License = 300_000
	c.Add(windows, 1)
	c.Add(useOf(c, "c5", 600_000), 1)
	// Linux takes $0.45, which leaves $0.30 for a machine that would take $0.60.
	if got := c.Covered(); got != 600_000+700_000/2 {
		t.Errorf("%d is covered", got)
	}
}

func TestNoCommitmentCoversNothing(t *testing.T) {
	c := commitment.New(nil)
	use := useOf(c, "m6i", 100_000)
	c.Add(use, 1)
	if c.Covered()+c.Gain(use, 1)+c.Without(use).Room() != 0 || c.Statuses() != nil {
		t.Errorf("got %+v", c)
	}
}
