package podbench

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/test/podsim"
)

var chartFile = flag.String("chart", "", "draw the first day in this SVG `file`")

// The day.
const (
	autoscaleEvery   = 5 * time.Minute
	rolloutsADay     = 40
	jobsADay         = 12
	interruptedADay  = 6
	samplesAnHour    = int(time.Hour / autoscaleEvery)
	mostAboveBound   = 15
	mostEvictionsDay = 2
)

// day is what came of one.
type day struct {
	podsim.Totals
	// prices has the mean dollars an hour between autoscalings, and bounds the bound of each hour.
	prices, bounds []float64
	// pods and machines are means.
	pods, machines float64
}

// scenario is one day. Only those that are heldToTargets fail the benchmark: a small cluster's figures are there to be compared.
type scenario struct {
	peakPods      int
	capacity      string
	seed          uint64
	heldToTargets bool
}

var scenarios = []scenario{{3000, "spot", 1, true}, {3000, "on-demand", 2, true}, {900, "spot", 1, false}, {900, "on-demand", 2, false}}

func BenchmarkDay(b *testing.B) {
	for i, s := range scenarios {
		b.Run(fmt.Sprintf("%d-%s", s.peakPods, s.capacity), func(b *testing.B) {
			var d day
			for b.Loop() {
				d = play(b, s)
			}
			above, evictions := d.report(b)
			if s.heldToTargets && (above > mostAboveBound || evictions > mostEvictionsDay) {
				b.Errorf("the bill is %.1f%% above the bound, with %.2f evictions a pod", above, evictions)
			}
			if *chartFile != "" && i == 0 {
				must(b, os.WriteFile(*chartFile, []byte(d.chart()), 0o644))
			}
		})
	}
}

func (d *day) report(b *testing.B) (above, evictions float64) {
	above, evictions = percent(d.Dollars, sum(d.bounds)), float64(d.Evictions)/d.pods
	slices.Sort(d.Waits)
	for unit, value := range map[string]float64{
		"ns/op": 0, "$": d.Dollars, "%above-bound": above, "evictions/pod": evictions, "pods": d.pods, "machines": d.machines,
		"moves": float64(d.Moves), "undone": float64(d.Undone),
		"s-pending-mean": sum(d.Waits).Seconds() / float64(len(d.Waits)), "s-pending-p99": d.Waits[len(d.Waits)*99/100].Seconds(),
	} {
		b.ReportMetric(value, unit)
	}
	return above, evictions
}

func sum[T float64 | time.Duration](values []T) (total T) {
	for _, v := range values {
		total += v
	}
	return total
}

// script holds a day's draws. None depends on what the product does, so two versions of it meet the same day.
type script struct {
	*podsim.World
	random   *rand.Rand
	services []service
}

type service struct {
	*podsim.App
	peak int
	// lag shifts its traffic from that of the others.
	lag time.Duration
}

// play starts three hours early, so that the day does not begin with a fresh packing.
func play(t testing.TB, of scenario) (d day) {
	s := &script{World: newWorld(t, of.capacity), random: rand.New(rand.NewPCG(of.seed, 24))}
	s.AddAgents()
	s.AddServices(s.random, of.peakPods, 0.3)
	for _, a := range s.Apps {
		s.services = append(s.services, service{a, a.Replicas, time.Duration(s.random.NormFloat64() * float64(30*time.Minute))})
	}
	s.Consolidating = true
	for hour := -3; hour < 24; hour++ {
		if hour == 0 {
			d, s.Totals = day{}, podsim.Totals{}
		}
		var requests resources.Vector
		const ticks = int(time.Hour / podsim.Tick)
		for sample := range samplesAnHour {
			s.autoscale(time.Duration(hour)*time.Hour + time.Duration(sample)*autoscaleEvery)
			before := s.Dollars
			for range ticks / samplesAnHour {
				s.happen(of.capacity == "spot")
				s.Step()
				requests = requests.Plus(s.Requests())
				d.machines += float64(len(s.Machines)) / float64(24*ticks)
			}
			d.prices = append(d.prices, (s.Dollars-before)/autoscaleEvery.Hours())
		}
		d.pods += float64(requests[resources.Pods]) / float64(24*ticks)
		for n := range requests {
			requests[n] /= int64(ticks)
		}
		d.bounds = append(d.bounds, s.Bound("default", requests))
	}
	d.Totals = s.Totals
	return d
}

// autoscale follows traffic that is lowest at 03:00, and three times that at 15:00.
func (s *script) autoscale(at time.Duration) {
	for _, service := range s.services {
		traffic := (2 - math.Cos(2*math.Pi*((at-service.lag).Hours()-3)/24)) / 3
		service.Replicas = max(int(math.Round(float64(service.peak)*traffic)), 1)
		service.MaxUnavailable = new(max(service.Replicas/4, 1))
	}
}

// happen draws the rollouts, jobs and interruptions of one tick.
func (s *script) happen(spot bool) {
	happens := func(timesADay float64) bool { return s.random.Float64() < timesADay*podsim.Tick.Hours()/24 }
	if happens(rolloutsADay) {
		s.Rollout(s.services[s.random.IntN(len(s.services))].App)
	}
	if happens(jobsADay) {
		cpus := 1 + s.random.IntN(4)
		job := s.Deploy(fmt.Sprint("job-", len(s.Apps)), 4+s.random.IntN(13), podsim.Spec(fmt.Sprintf("cpu: %d, memory: %dGi", cpus, cpus<<s.random.IntN(3)), ""))
		job.RunTime = time.Duration(10+s.random.IntN(50)) * time.Minute
		job.Template.Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "true"}
	}
	if which := s.random.Float64(); happens(interruptedADay) && spot && len(s.Machines) > 0 {
		s.Interrupt(s.Machines[int(which*float64(len(s.Machines)))])
	}
}
