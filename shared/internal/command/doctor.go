package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/internal/command/doctor"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/model/release"
)

// The bounds of doctor's --timeout and --replay-after. A client token is trusted for 30 minutes, and is replayed once the machine is ready.
const (
	leastTrialTimeout = time.Second
	mostTrialTimeout  = 25 * time.Minute
	mostReplayAfter   = 30 * time.Minute
)

// diagnosis is what doctor reports.
type diagnosis struct {
	Healthy bool            `json:"healthy"`
	Checks  []doctor.Result `json:"checks"`

	failures int
	region   string
	// show, if set, prints a check as soon as it is added.
	show func(doctor.Result)
}

func (d *diagnosis) add(r doctor.Result) {
	d.Checks = append(d.Checks, r)
	if r.Status == doctor.Fail {
		d.failures++
	}
	if d.show != nil {
		d.show(r)
	}
}

// fail adds an error of the command line's own, whose second line is its fix.
func (d *diagnosis) fail(name string, err error, otherwise string) {
	message, fix, _ := strings.Cut(err.Error(), "\n")
	d.add(doctor.Result{Name: name, Status: doctor.Fail, Message: message, Fix: cmp.Or(strings.TrimSpace(fix), otherwise)})
}

type trialFlags struct {
	launch      bool
	pool        string
	timeout     time.Duration
	replayAfter time.Duration
}

func (f trialFlags) check() error {
	switch {
	case f.launch != (f.pool != ""):
		return errors.New("--launch and --nodepool go together, as in: doctor --launch --nodepool default")
	case f.timeout < leastTrialTimeout || f.timeout > mostTrialTimeout:
		return fmt.Errorf("--timeout must be from %s to %s", leastTrialTimeout, mostTrialTimeout)
	case f.replayAfter != 0 && !f.launch:
		return errors.New("--replay-after needs --launch")
	case f.replayAfter < 0 || f.replayAfter > mostReplayAfter:
		return fmt.Errorf("--replay-after must be from 0 to %s, after which no worker replays a launch", mostReplayAfter)
	}
	return nil
}

func (a *app) doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "doctor", Short: "Check that the account and the deployment can work", Args: noArgs,
		Long: "Check the account, and the deployment if there is one. It prints one line a check, and exits 1 if any fails.\n" +
			"It changes nothing, unless --launch has it take one small machine through its life, which is billed.",
		Example: "  fleetwright doctor\n  fleetwright doctor --launch --nodepool default\n" +
			"  fleetwright doctor --launch --nodepool default --replay-after 30m --report > report.md",
	}
	var trial trialFlags
	cmd.Flags().BoolVar(&trial.launch, "launch", false, "also launch one small machine, test EC2 with it, and end it")
	cmd.Flags().StringVar(&trial.pool, "nodepool", "", "the pool to launch in")
	cmd.Flags().DurationVar(&trial.timeout, "timeout", 10*time.Minute, "how long the machine may take to be ready")
	cmd.Flags().DurationVar(&trial.replayAfter, "replay-after", 0, "once the machine has ended, wait until its client token is this old, and replay it")
	report := cmd.Flags().Bool("report", false, "print Markdown for a bug tracker, without account ids, ARNs or addresses; the checks go to stderr")
	cluster := cmd.Flags().String("cluster", "", "check this EKS cluster for pods, before they are turned on")
	output := outputFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("report", "output")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := trial.check(); err != nil {
			return usageError(cmd, err)
		}
		found := &diagnosis{Checks: []doctor.Result{}}
		if *report {
			found.show = func(r doctor.Result) { a.notef("%s", checkLine(r)) }
		} else if !output.structured() {
			found.show = func(r doctor.Result) { fmt.Fprintln(a.stdout, checkLine(r)) }
		}
		a.diagnose(cmd.Context(), found, *cluster, trial)
		found.Healthy = found.failures == 0 && cmd.Context().Err() == nil
		draw := func(p *page) {
			if *report {
				found.drawReport(p)
			}
		}
		switch err := a.print(*output, found, draw); {
		case err != nil || found.Healthy:
			return err
		case found.failures == 0:
			return errors.New("interrupted")
		}
		return fmt.Errorf("%s failed", plural.Count(found.failures, "check"))
	}
	return cmd
}

func (a *app) diagnose(ctx context.Context, found *diagnosis, cluster string, flags trialFlags) {
	r, err := a.connect(ctx)
	if err != nil {
		found.fail("credentials", err, "check --name, --region and --profile")
		return
	}
	found.region = r.deployment.Region
	d := doctor.New(r.aws, r.deployment, found.add)
	d.Cluster = cluster
	d.Check(ctx)
	if !flags.launch || ctx.Err() != nil {
		return
	}
	if !d.CanLaunch() {
		found.add(doctor.Result{Name: "launch", Status: doctor.Skip, Message: "nothing is launched until the workers could end it"})
		return
	}
	trial, err := d.Estimate(ctx, flags.pool, flags.timeout)
	if err != nil {
		found.fail("launch", a.advise(err), "mend that, or name another pool: `fleetwright get nodepools` lists them")
		return
	}
	a.notef("%s", trial.Cost)
	if trial.ReplayAfter = flags.replayAfter; trial.ReplayAfter > 0 {
		a.notef("The last check comes %s after the launch. The machine has ended by then, so the wait costs nothing.", trial.ReplayAfter)
	}
	stop := context.AfterFunc(ctx, func() { a.notef("Ending the machine. Interrupt again to leave that to its lease.") })
	defer stop()
	d.Launch(ctx, trial)
}

// drawReport puts the checks in a code block, so that no name or message is read as Markdown.
func (d *diagnosis) drawReport(p *page) {
	p.linef("### fleetwright doctor\n")
	p.linef("Version %s on %s/%s, in %s, on %s. %s failed.\n", release.Version(), runtime.GOOS, runtime.GOARCH,
		cmp.Or(d.region, "no region"), time.Now().UTC().Format(time.DateOnly), plural.Count(d.failures, "check"))
	p.linef("```text")
	for _, r := range doctor.Redact(d.Checks) {
		p.linef("%s", checkLine(r))
	}
	p.linef("```")
}

func checkLine(r doctor.Result) string {
	status, line := string(r.Status), r.Message
	if r.Status == doctor.Fail {
		status = "FAIL"
	}
	if r.Fix != "" {
		line = strings.TrimSuffix(line, ".") + ". Fix: " + r.Fix
	}
	return fmt.Sprintf("%-4s  %-18s  %s", status, r.Name, oneLine(line))
}
