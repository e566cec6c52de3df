package pods

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/controllers/pods/cycle"
)

func TestWhatAStepsErrorDoesToTheOthers(t *testing.T) {
	failure := errors.New("throttled")
	for _, row := range []struct {
		name          string
		second, again error
		want          string
	}{
		{"with none, the inventory is read once", nil, nil, "read 1 2 3"},
		{"the others go on, from a fresh inventory", failure, nil, "read 1 2 read 3"},
		{"unless that cannot be read", failure, failure, "read 1 2 read"},
		{"a lost lease ends the cycle", fmt.Errorf("storing: %w", cycle.ErrLeaseLost), nil, "read 1 2"},
		{"so does a stale view", cycle.ErrStaleView, nil, "read 1 2"},
	} {
		t.Run(row.name, func(t *testing.T) {
			var ran []string
			named := func(name string, err error) step {
				return func(context.Context, *cycle.Cycle) error {
					ran = append(ran, name)
					return err
				}
			}
			read := func(context.Context) error {
				if ran = append(ran, "read"); len(ran) > 1 {
					return row.again
				}
				return nil
			}
			c := &cycle.Cycle{}
			c.NoteFailure(runSteps(t.Context(), c, []step{named("1", nil), named("2", row.second), named("3", nil)}, read))
			if got := strings.Join(ran, " "); got != row.want || !errors.Is(errors.Join(c.Failures()...), row.second) {
				t.Errorf("ran %q with failures %v, want %q", got, c.Failures(), row.want)
			}
		})
	}
}
