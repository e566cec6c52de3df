package command

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
)

// span is the value of a flag that takes a duration, in days and weeks too.
type span struct {
	time.Duration
	set bool
}

func (s *span) Type() string { return "duration" }

func (s *span) Set(text string) (err error) {
	s.set = true
	s.Duration, err = time.ParseDuration(string(manifest.InHours(api.Duration(text))))
	if err != nil {
		return errors.New("use a span such as 90s, 15m, 48h or 3d")
	}
	if s.Duration < 0 {
		return errors.New("it cannot be negative")
	}
	return nil
}

// defaultTimeout is how long a command waits for what has no deadline of its own.
const defaultTimeout = 10 * time.Minute

func timeoutFlag(cmd *cobra.Command, unset string) *span {
	var s span
	flag := cmd.Flags().VarPF(&s, "timeout", "", "how long to wait; 0 is for ever (default "+unset+")")
	flag.DefValue = "" // or the help would add "(default 0s)"
	return &s
}

// limit ends a context after the span, or after unset if the flag was not given.
func (s *span) limit(ctx context.Context, unset time.Duration) (context.Context, context.CancelFunc) {
	d := s.Duration
	if !s.set {
		d = unset
	}
	if d == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, d, fmt.Errorf("timed out after %s (--timeout); the deployment carries on", d))
}
