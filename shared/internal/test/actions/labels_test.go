package actions

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/githubsim"
)

const big = "labels: [self-hosted, linux, x64, big]"

func (w *world) startOn(labels string) int64 {
	run := workflow(1)
	run.Labels = strings.Fields(labels)
	return w.GitHub.Start(run)[0]
}

// addProfile applies another profile on the recipe's pool.
func (w *world) addProfile(name, fields string) {
	w.Send(deployment.NodeClassQueue, "{apiVersion: fleetwright/v1, kind: RunnerProfile, metadata: {name: "+name+"}, "+
		"spec: {nodePool: github, repositories: [demo/*], "+fields+"}}")
	w.Advance(time.Second)
}

func TestListsOfLabelsRunAndOtherFleetsJobsAreLeftAlone(t *testing.T) {
	scenario(t, func(w *world) {
		w.apply(inProfile(big)...)
		for _, labels := range []string{"self-hosted linux x64 big", "self-hosted fleetwright/linux", "BIG", "big fleetwright/linux/cpu=4"} {
			id := w.startOn(labels)
			w.Advance(2 * time.Minute)
			if w.expectConclusion("success", id); w.job(id).Profile != "linux" {
				w.T.Errorf("%s: the job is %+v", labels, w.job(id))
			}
		}
		for _, labels := range []string{"self-hosted linux x64", "self-hosted", "ubuntu-latest", "self-hosted big gpu", "theirs"} {
			w.startOn(labels)
		}
		w.GitHub.Start(githubsim.Workflow{Repository: "other/app", Labels: []string{"big"}, Count: 1})
		w.Advance(5 * time.Minute)
		if jobs := must(w.client.Jobs(w.T.Context(), 100)); len(jobs) != 4 {
			w.T.Errorf("%d jobs are stored, want only ours", len(jobs))
		}
		// Its runner has only the job's own labels, so none of those that wait can take it.
		id := w.startOn("big")
		w.Advance(2 * time.Minute)
		w.expectConclusion("success", id)
		w.expectMachines(5, 5)
		w.expectNothingLeft()
	})
}

func TestARunnerThatGitHubGivesToAnotherFleetsJobIsReplaced(t *testing.T) {
	scenario(t, func(w *world) {
		w.apply(inProfile(big)...)
		theirs := workflow(6)
		theirs.Labels, theirs.Duration = []string{"self-hosted"}, 20*time.Minute
		ids := w.GitHub.Start(theirs)
		ours := w.startOn("self-hosted big")
		w.Advance(3 * time.Minute)
		w.expectConclusion("success", ours)
		taken := slices.DeleteFunc(w.GitHub.Jobs(ids...), func(j githubsim.Job) bool { return j.Runner == "" })
		if len(taken) == 0 {
			w.T.Fatal("this seed gave the first runner to our job")
		}
		w.Advance(25 * time.Minute)
		if w.expectConclusion("success", taken[0].ID); w.job(taken[0].ID).Cost == 0 {
			w.T.Error("their job shows no cost")
		}
		w.expectMachines(len(taken)+1, len(taken)+1)
		w.expectNothingLeft()
	})
}

func TestAQueuedJobFollowsEditsOfTheProfilesLabels(t *testing.T) {
	scenario(t, func(w *world) {
		id := w.startOn("self-hosted big")
		w.Advance(time.Minute)
		if _, err := w.client.Job(w.T.Context(), strconv.FormatInt(id, 10)); err == nil {
			w.T.Error("a job that no profile serves is stored")
		}
		w.addProfile("poor", "image: ubuntu-24.04, maxHourlyPrice: 0.0001, "+big)
		w.Advance(2 * time.Minute)
		w.expectReason(id, "NoInstanceTypeFits", "cost at most")
		w.addProfile("poor", "image: ubuntu-24.04")
		w.expectReason(id, "ProfileNotFound", "any more")
		w.apply(inProfile(big)...)
		if s := w.job(id); s.Phase != api.JobRunning || s.Profile != "linux" {
			w.T.Errorf("the job is %+v", s)
		}
		w.Advance(3 * time.Minute)
		w.expectMachines(1, 1)
		w.expectNothingLeft()
	})
}
