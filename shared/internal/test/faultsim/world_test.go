package faultsim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/eventsim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/iamsim"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

// invariant names what a seed can break.
type invariant string

const (
	launchOnce    invariant = "1: a request launches once"
	noMessageLost invariant = "2: no message vanishes"
	withinLimits  invariant = "3: no launch passes a limit"
	noLeak        invariant = "4: nothing leaks"
	handsOff      invariant = "4: what others made is left alone"
	heldIsKept    invariant = "5: a held machine is not ended"
	explained     invariant = "6: every no is explained"
	asAsked       invariant = "a machine is what was asked for"
	rollReady     invariant = "a roll keeps the ready count"
	rollBudget    invariant = "a roll keeps to its budget"
	settles       invariant = "everything settles"
	prompt        invariant = "demand that can be met is met promptly"
	inOrder       invariant = "the oldest request goes first"
	withinQuota   invariant = "3: no launch passes a quota"
	adoptedOnce   invariant = "a standby has one adopter"
	adoptedFresh  invariant = "a drifted or impaired standby is never adopted"
	endsInTime    invariant = "an expired machine drains"
	billedOnce    invariant = "each machine's time is counted once"
	noPanic       invariant = "no handler panics"

	roomFirst        invariant = "7: a pod is moved only once it has room"
	withinBudget     invariant = "7: a pod is moved only within budgets"
	podsKept         invariant = "a machine for pods is ended only for a cause"
	graceKept        invariant = "a pod's grace period is cut only by a deadline"
	rolledOnce       invariant = "a roll moves no pod onto a drifted Node"
	emptiestFirst    invariant = "a static pool scales the emptiest down first"
	taintLifted      invariant = "no Node keeps our taint"
	boundWhereItFits invariant = "a pod is bound only where it fits"
)

type violation struct {
	invariant invariant
	detail    string
	// leftOver marks what failed to settle, as against what was seen to happen.
	leftOver bool
}

// result is what one seed came to.
type result struct {
	violation *violation
	trace     trace
	tally     tally
}

// world is one seed's account, with its deployments and all that the test knows about them.
type world struct {
	result
	dice
	ctx    context.Context
	cloud  *awssim.Cloud
	stacks []*stack
	// cluster is nil unless pods are on.
	cluster  *cluster
	sabotage sabotage

	agenda  []appointment
	workers []*worker
	running sync.WaitGroup
	// stirred tells a scheduler that is letting time pass that a worker needs it.
	stirred chan struct{}

	faults    faults
	calm      bool
	calmSince time.Time
	// refused is when CreateFleet last answered with an error, for the whole call or for an offering.
	refused time.Time
	// replayRefused is set if EC2 has refused a replay since the faults stopped.
	replayRefused bool

	// messages holds what the test has sent, by SQS's id.
	messages map[string]*message
	// minted holds when each UUID was drawn. A launch is decided no earlier than its token.
	minted map[string]minting
	// called holds the tokens that EC2 has been given.
	called map[string]bool
	heard  []eventsim.Event

	// What EC2 and IAM held when they were last looked at.
	changes   uint64
	machines  []*machine
	templates []ec2sim.Template
	profiles  []iamsim.Profile
	// newImage is the latest image, once one has been published.
	newImage string
}

// minting is the times of a UUID, which a machine takes over.
type minting struct{ viewed, planned, decided time.Time }

// instanceTypes differ in every resource that a pool can limit. They are few, for speed.
var instanceTypes = []string{"c6a.large", "m6a.large", "c6a.xlarge", "g4dn.xlarge"}

const secondRole = "second-role"

// scenario is one kind of seed.
type scenario struct {
	play func(*world)
	// seeds is how many an ordinary test run plays. They must exercise all of counters, and ten times as many all of rare.
	seeds          uint64
	counters, rare []counter
}

func (sc scenario) simulate(t *testing.T, seed uint64, s sabotage) (r result) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(testenv.Epoch))
		ctx, stop := context.WithCancel(t.Context())
		w := &world{
			result: result{tally: tally{}}, dice: dice{rand.New(rand.NewPCG(seed, 0))}, ctx: ctx, sabotage: s,
			cloud: must(awssim.New(awssim.Options{Types: instanceTypes})), stirred: make(chan struct{}, 1),
			messages: map[string]*message{}, minted: map[string]minting{}, called: map[string]bool{},
		}
		w.cloud.IAM.AddRole(secondRole)
		sc.play(w)
		stop()
		w.running.Wait()
		r = w.result
	})
	return r
}

// playRequests is the scenario of requests and static pools.
func (w *world) playRequests() {
	w.deploy("demo")
	if w.chance(0.15) {
		w.deploy("other")
		w.tally[secondDeployments]++
	}
	workload := w.drawWorkload()
	if needs := w.sabotage.needs; needs != nil && !needs(w.stacks[0]) {
		return
	}
	w.runWithFaults(workload)
	w.checkPromptness()
	w.checkExpiry(w.stacks[0])
	w.settle()
	if w.chance(0.4) {
		w.deleteEverything()
	}
	w.checkCost()
}

// fail ends the seed. Only the first violation counts.
func (w *world) fail(broken invariant, format string, args ...any) {
	if w.violation == nil {
		w.violation = &violation{invariant: broken, detail: fmt.Sprintf(format, args...)}
	}
}

type appointment struct {
	at time.Time
	do func()
}

// after has the scheduler do something later. Things due at one time keep their order.
func (w *world) after(d time.Duration, do func()) {
	at := time.Now().Add(d)
	i, _ := slices.BinarySearchFunc(w.agenda, at, func(a appointment, at time.Time) int {
		if a.at.After(at) {
			return 1
		}
		return -1
	})
	w.agenda = slices.Insert(w.agenda, i, appointment{at, do})
}

// maxSteps turns workers that feed each other for ever into a failure. Busy seeds take a few thousand.
const maxSteps = 200_000

// run is the scheduler. It takes one step at a time, while every worker is at rest, and checks after each.
func (w *world) run(d time.Duration) {
	over := false
	w.after(d, func() { over = true })
	for !over && w.violation == nil {
		synctest.Wait()
		w.cloud.Tick()
		w.observe(nil)
		w.attend()
		if w.tally[steps]++; w.tally[steps] > maxSteps {
			w.fail(settles, "still busy after %d steps", maxSteps)
		}
		next := w.agenda[0]
		if !next.at.After(time.Now()) {
			w.agenda = w.agenda[1:]
			next.do()
			continue
		}
		if due, found := w.cloud.NextDue(); found && due.Before(next.at) {
			next.at = due
		}
		w.pass(time.Until(next.at))
	}
}

// pass lets time go by, until a sleeping worker wakes at the latest.
func (w *world) pass(d time.Duration) {
	select {
	case <-w.stirred: // already attended to
	default:
	}
	select {
	case <-w.stirred:
	case <-time.After(d):
	}
}

func (w *world) stir() {
	select {
	case w.stirred <- struct{}{}:
	default:
	}
}
