package podbench

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

var (
	days      = flag.Bool("days", false, "play the simulated days, which take minutes each")
	chartFile = flag.String("chart", "", "draw the first day in this SVG `file`")
)

// The day.
const (
	tick             = 15 * time.Second
	autoscaleEvery   = 5 * time.Minute
	rolloutsADay     = 40
	jobsADay         = 12
	interruptedADay  = 6
	mostAboveBound   = 15
	mostEvictionsDay = 2
	// leastCommitmentUse is in percent.
	leastCommitmentUse = 98
)

const doNotDisrupt = "karpenter.sh/do-not-disrupt"

// day is what came of one.
type day struct {
	dollars float64
	// prices has the mean dollars an hour between autoscalings, and bounds the bound of each hour.
	prices, bounds []float64
	// pods and machines are means.
	pods, machines           float64
	moves, undone, evictions int
	// waits holds how long each pod was without a Node.
	waits  []time.Duration
	excess excess
	// byKind describes the moves.
	byKind string
}

// scenario is one day. Only those that are heldToTargets fail the test: a small cluster's figures are there to be compared.
type scenario struct {
	peakPods      int
	capacity      string
	seed          uint64
	heldToTargets bool
	// traffic names one of traffics.
	traffic string
}

var scenarios = []scenario{
	{3000, "spot", 1, true, "daily"}, {3000, "on-demand", 2, true, "daily"}, {900, "spot", 1, false, "daily"}, {900, "on-demand", 2, false, "daily"},
	{600, "on-demand", 3, false, "mixed"},
}

// traffics give the share of its peak that a service, by its index, has at a time of day.
var traffics = map[string]func(service int, at time.Duration) float64{
	"daily": func(_ int, at time.Duration) float64 { return daily(at) },
	"mixed": func(service int, at time.Duration) float64 {
		at += 24*time.Hour + time.Duration(service)*47*time.Minute // each has times of its own
		switch {
		case service%4 == 0:
			return daily(at)
		case service%4 == 1 && at%(5*time.Hour) < 20*time.Minute: // a spike
			return 1
		case service%4 == 1:
			return 0.3
		case service%4 == 2: // batch work that builds up for two hours, and is then done
			return float64(at%(2*time.Hour)) / float64(2*time.Hour)
		}
		return 0 // one replica
	},
}

// daily is lowest at 03:00, and three times that at 15:00.
func daily(at time.Duration) float64 { return (2 - math.Cos(2*math.Pi*(at.Hours()-3)/24)) / 3 }

// TestDay is no benchmark only because the fake clock needs a test.
func TestDay(t *testing.T) {
	if !*days {
		t.Skip("-days is not set")
	}
	defer debug.SetGCPercent(debug.SetGCPercent(400)) // a day makes much garbage, and keeps little
	for i, s := range scenarios {
		t.Run(fmt.Sprintf("%d-%s-%s", s.peakPods, s.capacity, s.traffic), func(t *testing.T) {
			var d day
			bounds := newSnapshot(t, s.capacity)
			run(t, func(c *cluster) { d = play(c, s, bounds) }, realCatalog(t))
			above, evictions := percent(d.dollars, sum(d.bounds)), float64(d.evictions)/d.pods
			slices.Sort(d.waits)
			t.Logf("$%.0f, %.1f%% above the bound; %.2f evictions a pod; %.0f pods on %.0f machines; %d moves, %d undone; pending for a mean of %.0f s, and %s at the 99th percentile",
				d.dollars, above, evictions, d.pods, d.machines, d.moves, d.undone, sum(d.waits).Seconds()/float64(len(d.waits)), d.waits[len(d.waits)*99/100])
			t.Log(d.excess.describe(sum(d.bounds)), d.byKind)
			if s.heldToTargets && (above > mostAboveBound || evictions > mostEvictionsDay) {
				t.Errorf("the targets are %d%% above the bound, and %d evictions a pod", mostAboveBound, mostEvictionsDay)
			}
			if *chartFile != "" && i == 0 {
				must(t, os.WriteFile(*chartFile, []byte(d.chart()), 0o644))
			}
		})
	}
}

func sum[T float64 | time.Duration](values []T) (total T) {
	for _, v := range values {
		total += v
	}
	return total
}

// script holds a day's draws. None depends on what the product does, so two versions of it meet the same day.
type script struct {
	*cluster
	day
	random   *rand.Rand
	spot     bool
	traffic  func(service int, at time.Duration) float64
	services []service
	jobs     []job
	// apps holds the services and the jobs.
	apps []*podsim.App
	// bound holds the pods whose wait has been counted.
	bound      map[types.UID]bool
	unitPrices unitPrices
}

type service struct {
	*podsim.App
	peak int
	// lag shifts its traffic from that of the others.
	lag time.Duration
}

type job struct {
	*podsim.App
	ends time.Time
}

// play starts three hours early, so that the day does not begin with a fresh packing.
func play(c *cluster, of scenario, bounds *podsim.World) day {
	s := &script{cluster: c, random: rand.New(rand.NewPCG(of.seed, 24)), spot: of.capacity != "on-demand", traffic: traffics[of.traffic], bound: map[types.UID]bool{}}
	c.addPool("default", of.capacity, "", "")
	c.apply(podsim.Agents()...)
	bounds.Add(podsim.Agents()...)
	s.apps = podsim.Services(s.random, "app", of.peakPods, 0.3, zones)
	s.unitPrices, s.excess = unitPricesAt(bounds, podsim.Requests(s.apps)), excess{}
	for _, a := range s.apps {
		s.services = append(s.services, service{a, a.Replicas, time.Duration(s.random.NormFloat64() * float64(30*time.Minute))})
		a.Replicas = 0
	}
	for hour := -3; hour < 0; hour++ {
		s.playHour(hour)
	}
	began := time.Now()
	s.day = day{excess: excess{}, moves: -c.count(api.MoveStarted), undone: -c.count(api.MoveUndone)}
	c.evictions.Store(0)
	for hour := range 24 {
		s.bounds = append(s.bounds, bounds.ListBound("default", s.playHour(hour)))
	}
	s.dollars, s.day.evictions = c.bill(began), int(c.evictions.Load())
	s.moves += c.count(api.MoveStarted)
	s.undone += c.count(api.MoveUndone)
	s.byKind = c.describeMoves(began)
	return s.day
}

// playHour returns the hour's mean requests.
func (s *script) playHour(hour int) (requests resources.Vector) {
	const ticks = int64(time.Hour / tick)
	began := time.Now()
	for at := time.Duration(0); at < time.Hour; at += autoscaleEvery {
		s.autoscale(time.Duration(hour)*time.Hour + at)
		for end := at + tick; end <= at+autoscaleEvery; end += tick {
			s.happen()
			s.RunUntil(began.Add(end))
			s.noteWaits()
			s.excess.add(s.cluster, s.unitPrices, tick)
			requests = requests.Plus(podsim.Requests(s.apps))
		}
		s.prices = append(s.prices, s.bill(began.Add(at))/autoscaleEvery.Hours())
		s.day.machines += float64(len(s.cluster.machines())) * autoscaleEvery.Hours() / 24
		s.ResetCalls()
	}
	s.pods += float64(requests[resources.Pods]) / float64(24*ticks)
	for n := range requests {
		requests[n] /= ticks
	}
	return requests
}

func (s *script) noteWaits() {
	for _, p := range s.Cluster.Pods() {
		if p.Spec.NodeName == "" || isDaemon(p) || s.bound[p.UID] {
			continue
		}
		s.bound[p.UID] = true
		scheduled := slices.IndexFunc(p.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled })
		s.waits = append(s.waits, p.Status.Conditions[scheduled].LastTransitionTime.Sub(p.CreationTimestamp.Time))
	}
}

func (s *script) autoscale(at time.Duration) {
	for i, service := range s.services {
		traffic := s.traffic(i, at-service.lag)
		if replicas := max(int(math.Round(float64(service.peak)*traffic)), 1); replicas != service.Replicas {
			s.scale(service.App, replicas)
			s.setBudget(service.App, max(replicas/4, 1))
		}
	}
}

// happen draws the rollouts, jobs and interruptions of one tick, and ends the jobs that are done.
func (s *script) happen() {
	happens := func(timesADay float64) bool { return s.random.Float64() < timesADay*tick.Hours()/24 }
	if happens(rolloutsADay) {
		a := s.services[s.random.IntN(len(s.services))].App
		a.Template.Annotations = map[string]string{"released": time.Now().Format(time.RFC3339)}
		s.apply(a)
	}
	if happens(jobsADay) {
		cpus := 1 + s.random.IntN(4)
		a := podsim.NewApp(fmt.Sprint("job-", len(s.jobs)), 4+s.random.IntN(13), podsim.Spec(fmt.Sprintf("cpu: %d, memory: %dGi", cpus, cpus<<s.random.IntN(3)), ""))
		a.Template.Annotations = map[string]string{doNotDisrupt: "true"}
		s.apps, s.jobs = append(s.apps, a), append(s.jobs, job{a, time.Now().Add(time.Duration(10+s.random.IntN(50)) * time.Minute)})
		s.apply(a)
	}
	for _, j := range s.jobs {
		if j.Replicas > 0 && time.Now().After(j.ends) {
			s.scale(j.App, 0)
		}
	}
	if which := s.random.Float64(); happens(interruptedADay) && s.spot {
		machines := s.cluster.machines()
		id := machines[int(which*float64(len(machines)))].ID
		s.interrupted[id] = s.Cloud.EC2.InterruptSpot(id)
	}
}

// TestDayWithACommitment has a Compute Savings Plan for less than the night's machines would cost on-demand.
func TestDayWithACommitment(t *testing.T) {
	if !*days {
		t.Skip("-days is not set")
	}
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	plan := savingsPlan{hourly: 5, discount: 0.28}
	bounds, a := newSnapshot(t, "on-demand"), account{plans: []savingsPlan{plan}}
	run(t, func(c *cluster) {
		c.setPricing(a)
		d := play(c, scenario{peakPods: 900, capacity: anyCapacity, seed: 3, traffic: "daily"}, bounds)
		if night := slices.Min(d.bounds); plan.hourly/(1-plan.discount) > night {
			t.Fatalf("the night needs only $%.2f an hour", night)
		}
		var used []float64
		for hour := range 24 {
			_, unused := a.charge(c.usageIn(time.Now().Add(time.Duration(hour-24) * time.Hour)))
			used = append(used, 100*(1-unused/plan.hourly))
		}
		t.Logf("the night needs $%.2f an hour; the plan is %.1f%% used in its worst hour, and %.1f%% over the day; %.2f evictions a pod; %d moves, %d undone",
			slices.Min(d.bounds), slices.Min(used), sum(used)/24, float64(d.evictions)/d.pods, d.moves, d.undone)
		if slices.Min(used) < leastCommitmentUse {
			t.Errorf("the target is %d%% in each hour: %.1f", leastCommitmentUse, used)
		}
	}, realCatalog(t))
}
