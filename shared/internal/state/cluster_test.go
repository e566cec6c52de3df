package state_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func TestEachOfManyShapesBacksOffAndTheStatusStaysSmall(t *testing.T) {
	var status state.ClusterStatus
	now := time.Date(2026, time.December, 1, 12, 0, 0, 0, time.UTC)
	for range 2 {
		for i := range 2000 {
			status.BackOff(fmt.Sprintf("%016x", i), state.Reasonf("NodeUnsuitable", "%s", strings.Repeat("x", 500)).WithBackoff(), now)
		}
	}
	if last := status.Backoff[fmt.Sprintf("%016x", 1999)]; !last.RetryAt.After(now) || last.Retries != 2 {
		t.Errorf("the last shape has %+v", last)
	}
	status.BackOff("0000000000000777", state.Reasonf("BindingRefused", "a policy forbids it").WithBackoff(), now)
	if message := status.Backoff["0000000000000777"].Message; message != "a policy forbids it" {
		t.Errorf("the only shape with its reason says %q", message)
	}
	if size := state.SizeOf(&status); size > 350<<10 {
		t.Errorf("the status has %d bytes", size)
	}
}
