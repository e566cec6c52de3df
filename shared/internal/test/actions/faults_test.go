package actions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/githubsim"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

// What a seed can break.
const (
	noJobWaitsForEver = "no queued job waits for ever"
	busyIsKept        = "no busy runner is ended by us"
	mintedOnce        = "no secret is minted twice for a machine"
	withinMaxRunners  = "no profile has more runners than it allows"
	nothingIsLeft     = "no machine, registration or record is left"
	storedAsItEnded   = "each job is stored as it ended"
)

const (
	defaultSeeds = 15
	maxRunners   = 12
	// maxSmallRunners is that of a second profile, whose jobs can take the first one's runners.
	maxSmallRunners = 2
	// calmWithin is how long the deployment has to finish once the faults stop. The longest backoff is an hour.
	calmWithin = 3 * time.Hour
)

func setting(name string, fallback uint64) uint64 {
	n, _ := strconv.ParseUint(os.Getenv(name), 10, 64)
	return cmp.Or(n, fallback)
}

func TestPromisesHoldUnderFaults(t *testing.T) {
	t.Parallel()
	first, seeds := setting("FLEETWRIGHT_FIRST_SEED", 1), setting("FLEETWRIGHT_SEEDS", defaultSeeds)
	if seed := setting("FLEETWRIGHT_SEED", 0); seed > 0 {
		first, seeds = seed, 1
	}
	total := map[string]int{}
	for seed := first; seed < first+seeds && !t.Failed(); seed++ {
		seeded(t, seed, func(w *world) {
			s := newStorm(w, seed)
			if broken := s.run(); broken != "" {
				w.T.Errorf("seed %d broke %s\nRun it alone with FLEETWRIGHT_SEED=%[1]d", seed, broken)
			}
			for what, n := range s.tally {
				total[what] += n
			}
		})
	}
	t.Logf("%d seeds exercised: %v", seeds, total)
	for _, what := range []string{"jobs", "crashes", "lost replies", "overlaps", "interruptions", "refused removals", "repeated registrations"} {
		if total[what] == 0 && seeds >= defaultSeeds && !t.Failed() {
			t.Errorf("no seed exercised %s", what)
		}
	}
}

func TestPairingRunnersWithJobsIsCaught(t *testing.T) {
	t.Parallel()
	caught := false
	for seed := uint64(1); seed <= defaultSeeds && !caught; seed++ {
		seeded(t, seed, func(w *world) {
			s := newStorm(w, seed)
			s.paired = map[string]bool{}
			caught = strings.HasPrefix(s.run(), busyIsKept)
		})
	}
	if !caught {
		t.Errorf("none of %d seeds broke %q", defaultSeeds, busyIsKept)
	}
}

// storm is one seed's workload and faults.
type storm struct {
	*world
	seed   uint64
	random *rand.Rand
	// rate is the chance of each fault on each call. It is zero once the storm is over.
	rate float64
	// interrupted holds the machines that EC2 was told to take.
	interrupted []string
	overlapping bool
	// paired, if set, plants a bug: a request is deleted when the job that it is named after ends.
	paired map[string]bool

	mu    sync.Mutex
	tally map[string]int
	draws map[string]int
}

func newStorm(w *world, seed uint64) *storm {
	random := rand.New(rand.NewPCG(seed, 1))
	return &storm{world: w, seed: seed, random: random, rate: 0.04 * random.Float64(), tally: map[string]int{}, draws: map[string]int{}}
}

// strikes draws by what is called, not from one sequence, because a worker makes several calls at once.
func (s *storm) strikes(fault, call string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draws[fault+call]++
	h := fnv.New64()
	fmt.Fprint(h, fault, call, s.draws[fault+call])
	if rand.New(rand.NewPCG(s.seed, h.Sum64())).Float64() >= s.rate {
		return false
	}
	s.tally[fault]++
	return true
}

func (s *storm) count(what string, n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tally[what] += n
}

func (s *storm) upTo(d time.Duration) time.Duration { return time.Duration(s.random.Int64N(int64(d))) }

// run returns the promise that was broken, and how, or "".
func (s *storm) run() string {
	profile := inProfile(fmt.Sprint("maxRunners: ", maxRunners), "rerunInterrupted: true", big)
	small := fmt.Sprint("labels: [big], maxRunners: ", maxSmallRunners)
	if s.seed%4 == 0 {
		s.useOwnScript(profile...)
	} else {
		s.apply(profile...)
		small += ", image: ubuntu-22.04"
	}
	s.addProfile("small", small)
	s.Intercept, s.GitHub.Intercept = s.onAWS, s.onGitHub
	s.GitHub.Machines.Boot = s.upTo(time.Minute)
	s.GitHub.Machines.Broken = func(id string) bool { return s.strikes("broken machines", id) }
	s.GitHub.Machines.Hung = func(id string) bool { return strings.HasSuffix(id, "0") }
	s.GitHub.SetFaults(githubsim.Faults{Drop: 0.4 * s.random.Float64(), Omit: 0.3 * s.random.Float64(), Repeat: 0.2, Delay: s.upTo(40 * time.Second)})
	for range 20 {
		s.act()
		if broken := s.pass(s.upTo(45 * time.Second)); broken != "" {
			return broken
		}
	}
	s.rate = 0
	s.GitHub.SetFaults(githubsim.Faults{})
	s.GitHub.Approve(s.ids(githubsim.Waiting)...)
	unfinished := ""
	for calm := time.Now(); time.Since(calm) < calmWithin; {
		if broken := s.pass(time.Minute); broken != "" {
			return broken
		}
		if unfinished = s.unfinished(); unfinished == "" {
			break
		}
	}
	s.count("jobs", len(s.GitHub.Jobs()))
	s.count("busy runners removed", s.GitHub.Stats().RemovedBusy)
	s.count("machines", len(s.Cloud.EC2.Instances()))
	return unfinished
}

func (s *storm) ids(status githubsim.Status) (ids []int64) {
	for _, j := range s.GitHub.Jobs() {
		if j.Status == status {
			ids = append(ids, j.ID)
		}
	}
	return ids
}

func (s *storm) some(ids []int64) []int64 {
	return slices.DeleteFunc(ids, func(int64) bool { return s.random.IntN(2) == 0 })
}

// act is what users, EC2 and GitHub do.
func (s *storm) act() {
	switch machines := s.live(); s.random.IntN(12) {
	case 0, 1:
		s.GitHub.Cancel(s.some(s.ids(githubsim.Queued))...)
	case 2:
		s.GitHub.Cancel(s.some(s.ids(githubsim.InProgress))...)
	case 3:
		s.GitHub.Approve(s.some(s.ids(githubsim.Waiting))...)
	case 4:
		if len(machines) > 0 {
			id := machines[s.random.IntN(len(machines))].ID
			s.interrupted = append(s.interrupted, id)
			s.Cloud.EC2.InterruptSpot(id)
			s.count("interruptions", 1)
		}
	case 5:
		s.GitHub.Throttle(s.upTo(90 * time.Second))
	default:
		labels := [][]string{{linux}, {linux}, {linux + "/cpu=4"}, {"self-hosted", linux}, {"self-hosted", "big"}, {"big"}}
		s.GitHub.Start(githubsim.Workflow{
			Repository: fmt.Sprint("demo/app", s.random.IntN(2)), Labels: labels[s.random.IntN(len(labels))],
			Count: 1 + s.random.IntN(4), Duration: s.upTo([]time.Duration{10 * time.Second, 20 * time.Minute}[s.random.IntN(2)]), Gated: s.random.IntN(5) == 0,
		})
	}
}

func (s *storm) onAWS(_ context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
	if call.Caller != "github" && call.Caller != "webhook" {
		return serve(), nil // test/faultsim does this to the others
	}
	writes := call.Action == "TransactWriteItems" || call.Action == "PutItem"
	// The function has two workers, so the other can take a whole batch between this one's reads and its write.
	for range 8 {
		if writes && !s.overlapping && s.strikes("overlaps", call.Action) {
			s.overlapping = true
			s.Restart()
			s.GitHub.Deliver(s.GitHub.Webhook)
			s.Deliver(deployment.GitHubQueue)
			s.overlapping = false
		}
	}
	switch {
	case s.strikes("server errors", call.Action):
		return awssim.ServerError(call), nil
	case (writes || call.Service == "sqs") && s.strikes("crashes", call.Action):
		return nil, testenv.ErrCrash
	}
	response := serve()
	switch {
	case writes && s.strikes("crashes", "after"+call.Action):
		return nil, errors.Join(testenv.ErrCrash, response.Body.Close())
	case s.strikes("lost replies", call.Action):
		return nil, errors.Join(io.ErrUnexpectedEOF, response.Body.Close())
	}
	return response, nil
}

func (s *storm) onGitHub(r *http.Request, next http.RoundTripper) (*http.Response, error) {
	call := r.Method + r.URL.Path
	if r.GetBody != nil {
		call += string(must(io.ReadAll(must(r.GetBody()))))
	}
	if s.strikes("server errors", call) {
		return &http.Response{StatusCode: http.StatusBadGateway, Body: http.NoBody, Request: r}, nil
	}
	response, err := next.RoundTrip(r)
	switch {
	case err != nil:
		return nil, err
	case s.strikes("lost replies", call):
		return nil, errors.Join(io.ErrUnexpectedEOF, response.Body.Close())
	case response.StatusCode == http.StatusUnprocessableEntity:
		s.count("refused removals", 1)
	case response.StatusCode == http.StatusConflict:
		s.count("repeated registrations", 1)
	}
	return response, nil
}

// pass lets time go by, and returns the promise that has been broken by then, or "".
func (s *storm) pass(d time.Duration) string {
	s.Advance(d)
	if s.paired != nil {
		s.deleteNamesakes()
	}
	for name, n := range s.GitHub.Stats().Minted {
		if n > 1 {
			return fmt.Sprintf("%s: %s got %d", mintedOnce, name, n)
		}
	}
	for _, j := range s.GitHub.Jobs() {
		m, _ := s.Cloud.EC2.Instance(j.Runner)
		if m.TerminatedBy == ec2sim.ByAPI && !slices.Contains(s.interrupted, m.ID) && (j.Completed.IsZero() || m.Ended.Before(j.Completed)) {
			return fmt.Sprintf("%s: %s was ended during job %d", busyIsKept, m.ID, j.ID)
		}
	}
	working := slices.DeleteFunc(s.GitHub.Runners(), func(r githubsim.Runner) bool { return !r.Online || slices.Contains(s.interrupted, r.Name) })
	if len(working) > maxRunners+maxSmallRunners {
		return fmt.Sprintf("%s: there are %d", withinMaxRunners, len(working))
	}
	return ""
}

func (s *storm) deleteNamesakes() {
	for _, r := range must(s.client.Requests(s.T.Context())) {
		for _, id := range s.ids(githubsim.Completed) {
			if name := r.Metadata.Name; strings.HasPrefix(name, fmt.Sprintf("gh-%d-", id)) && !s.paired[name] {
				s.paired[name] = true
				s.SendAs("github", deployment.CapacityQueue, "{apiVersion: fleetwright/v1, kind: Delete, target: {kind: CapacityRequest, name: "+name+"}}")
			}
		}
	}
}

// unfinished returns the promise that would be broken if things stayed as they are, or "".
func (s *storm) unfinished() string {
	for _, j := range s.GitHub.Jobs() {
		if j.Status != githubsim.Completed {
			return fmt.Sprintf("%s: job %d is %s", noJobWaitsForEver, j.ID, j.Status)
		}
	}
	if left := s.leftOver(); left != "" {
		return nothingIsLeft + ": " + left
	}
	for _, stored := range must(s.client.Jobs(s.T.Context(), 1000)) {
		// A job that was cancelled at its gate, with no word of that, has cost nothing and is never asked about.
		if j := s.GitHub.Jobs(must(strconv.ParseInt(stored.Metadata.Name, 10, 64)))[0]; stored.Status.Conclusion != j.Conclusion && stored.Status.Phase != "Waiting" {
			return fmt.Sprintf("%s: job %d ended in %s, and is %+v", storedAsItEnded, j.ID, j.Conclusion, stored.Status)
		}
	}
	return ""
}
