package state_test

import (
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func TestAClusterOverTheLimitIsReportedAndThenRefused(t *testing.T) {
	for size, want := range map[state.ClusterSize]struct{ reported, refused bool }{
		{Nodes: 5000, Pods: 150_000}: {false, false},
		{Nodes: 5001}:                {true, false},
		{Pods: 150_001}:              {true, false},
		{Nodes: 6251}:                {true, true},
		{Pods: 187_501}:              {true, true},
	} {
		var status state.ClusterStatus
		if status.NoteSize(size); status.OverLimit != want.reported || (size.Err() != nil) != want.refused {
			t.Errorf("%+v is reported: %t, and refused: %v", size, status.OverLimit, size.Err())
		}
	}
}
