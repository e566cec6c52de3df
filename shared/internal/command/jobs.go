package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/decide/runners"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// listedJobs is how many of the newest jobs are listed.
const listedJobs = 5000

func jobObject(j *api.Job) object {
	s, cost := j.Status, ""
	if s.InstanceType != "" {
		cost = dollars(s.Cost)
	}
	return object{j, j.Metadata, []string{
		j.Metadata.Name, string(s.Phase), cmp.Or(s.Reason, s.Conclusion), j.Spec.Repository, j.Spec.Name,
		string(s.Wait), s.Machine, s.InstanceType, cost, age(j.Metadata.CreationTimestamp),
	}}
}

func describeJob(p *page, j *api.Job) {
	s := j.Status
	rows := [][]string{{"Name:", j.Metadata.Name}, {"Kind:", string(j.Kind)}, {"Phase:", string(s.Phase)}}
	add := func(heading, value string, known bool) {
		if known {
			rows = append(rows, []string{heading, value})
		}
	}
	moment := func(heading string, t time.Time) {
		add(heading, t.Format(time.RFC3339)+" ("+age(t)+" ago)", !t.IsZero())
	}
	add("Conclusion:", s.Conclusion, s.Conclusion != "")
	add("Why:", s.Reason+": "+s.Message, s.Reason != "")
	add("Profile:", s.Profile, s.Profile != "")
	moment("Created:", j.Metadata.CreationTimestamp)
	moment("Started:", s.StartedAt)
	moment("Completed:", s.CompletedAt)
	add("Wait:", string(s.Wait), true)
	add("Machine:", s.Machine, s.Machine != "")
	add("Type:", s.InstanceType+", "+s.CapacityType, s.InstanceType != "")
	add("Cost:", money(s.Cost.Dollars())+", at "+dollars(s.HourlyPrice)+" an hour", s.InstanceType != "")
	p.table("", rows)
}

// checkJobs reports the profiles that are not ready, and the jobs that were refused or have waited long.
func (h *health) checkJobs(ctx context.Context, r *remote, c *state.Snapshot, now time.Time) error {
	for _, p := range c.AllProfiles() {
		if ready := c.ProfileReadiness(p); ready.Status != api.True {
			h.problemf("profile %q is not ready: %s: %s", p.Name, ready.Reason, ready.Message)
		}
	}
	unserved := &state.UnservedJobs{}
	sets, err := r.store.RunnerSets(ctx)
	if err = cmp.Or(err, r.store.Fill(ctx, unserved)); err != nil {
		return err
	}
	stuck := runners.FindStuck(unserved, sets, now)
	h.RefusedJobs, h.SlowJobs = len(stuck.Refused), len(stuck.Slow)
	report := func(ids []int64, what string) error {
		if len(ids) == 0 {
			return nil
		}
		j, err := r.Job(ctx, strconv.FormatInt(ids[0], 10))
		if err == nil {
			h.problemf("%s %s, such as %s of %s: %s: %s",
				plural.Count(len(ids), "job"), what, j.Metadata.Name, j.Spec.Repository, j.Status.Reason, j.Status.Message)
		}
		return err
	}
	return errors.Join(report(stuck.Refused, "refused, and still queued on GitHub"),
		report(stuck.Slow, fmt.Sprintf("queued for over %.0f minutes", runners.SlowStart.Minutes())))
}

// noteJobs explains each reason in a table of jobs once, by its first job, since a matrix gives hundreds the same one.
func (a *app) noteJobs(objects []object, output format) {
	explained := map[string]bool{}
	for _, o := range objects {
		if j, ok := o.value.(*api.Job); ok && output != asWide && j.Status.Reason != "" && !explained[j.Status.Reason] {
			explained[j.Status.Reason] = true
			a.notef("job %s: %s: %s", j.Metadata.Name, j.Status.Reason, oneLine(j.Status.Message))
		}
	}
	if _, jobs := objects[0].value.(*api.Job); jobs && len(objects) == listedJobs {
		a.notef("only the newest %d jobs are listed: name an older one by its id", listedJobs)
	}
}

func (a *app) jobsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "jobs", Short: "Run GitHub Actions jobs in a running sandbox", Args: noArgs,
		Long: "Queue jobs on the simulated GitHub, whose runners take any job that matches, and wait until all have run.\n" +
			"It fails, with the reason, if one is refused or time runs out.",
		Example: `  fleetwright apply -f recipes/github.yaml --wait
  fleetwright sandbox jobs --label fleetwright/linux --count 60 --drop-webhooks 0.2
  fleetwright sandbox jobs --label self-hosted --label fleetwright/linux
  fleetwright get jobs
  fleetwright sandbox jobs --cancel 1004`,
	}
	var j sandbox.Jobs
	cancel := cmd.Flags().Int64Slice("cancel", nil, "cancel the job with this id, queued or running, and queue none")
	cmd.Flags().StringSliceVar(&j.Labels, "label", []string{"fleetwright/linux"}, "the jobs' runs-on; repeat it for several labels")
	cmd.Flags().IntVar(&j.Count, "count", 1, "how many jobs")
	cmd.Flags().StringVar(&j.Repository, "repository", "demo/app", "their repository, as OWNER/NAME")
	cmd.Flags().Float64Var(&j.DropWebhooks, "drop-webhooks", 0, "the fraction of their webhooks that fail; some others are then repeated or reordered")
	cmd.Flags().DurationVar(&j.Duration, "duration", time.Second, "how long each job takes")
	cmd.Flags().DurationVar(&j.Timeout, "timeout", 10*time.Minute, "how long to wait for them all")
	for _, flag := range []string{"label", "count", "repository", "drop-webhooks", "duration"} {
		cmd.MarkFlagsMutuallyExclusive("cancel", flag)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("cancel") {
			return sandbox.CancelJobsControl.Send(cmd.Context(), sandboxEndpoint(), *cancel)
		}
		began := time.Now()
		if err := sandbox.JobsControl.Send(cmd.Context(), sandboxEndpoint(), j); err != nil {
			return err
		}
		a.notef("%s ran in %s: see `fleetwright get jobs`", plural.Count(j.Count, "job"), time.Since(began).Round(time.Second))
		return nil
	}
	return cmd
}
