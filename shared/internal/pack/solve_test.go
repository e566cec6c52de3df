package pack_test

import (
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/pack"
	"github.com/fleetwright/fleetwright/shared/internal/pack/packtest"
)

func TestPlansFit(t *testing.T) {
	for _, kind := range packtest.Kinds {
		p := kind.Problem(1, packtest.Bins())
		start := time.Now()
		sum, err := packtest.Check(p, pack.Solve(p))
		t.Log(kind.Name, sum, time.Since(start))
		if err != nil {
			t.Errorf("%s: %v", kind.Name, err)
		}
	}
}
