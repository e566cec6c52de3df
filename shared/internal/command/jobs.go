package command

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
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
  fleetwright get jobs`,
	}
	var j sandbox.Jobs
	cmd.Flags().StringArrayVar(&j.Labels, "label", []string{"fleetwright/linux"}, "the jobs' runs-on")
	cmd.Flags().IntVar(&j.Count, "count", 1, "how many jobs")
	cmd.Flags().StringVar(&j.Repository, "repository", "demo/app", "their repository, as OWNER/NAME")
	cmd.Flags().Float64Var(&j.DropWebhooks, "drop-webhooks", 0, "the share of their webhooks that fail; some others are then repeated or reordered")
	cmd.Flags().DurationVar(&j.Duration, "duration", time.Second, "how long each job takes")
	cmd.Flags().DurationVar(&j.Timeout, "timeout", 10*time.Minute, "how long to wait for them all")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		began := time.Now()
		if err := sandbox.JobsControl.Send(cmd.Context(), sandboxEndpoint(), j); err != nil {
			return err
		}
		a.notef("%s ran in %s: see `fleetwright get jobs`", plural.Count(j.Count, "job"), time.Since(began).Round(time.Second))
		return nil
	}
	return cmd
}
