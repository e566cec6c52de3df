package faultsim

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/google/uuid"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/specdiff"
	"github.com/fleetwright/fleetwright/shared/internal/operator"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/sqssim"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

// worker is one Lambda environment. While it runs, it touches nothing outside itself.
type worker struct {
	name     string
	stack    *stack
	process  *sandbox.Process
	upgraded bool
	random   *rand.ChaCha8
	drawn    []uuid.UUID
	logs     bytes.Buffer
	// synced is when it began its last cycle that read the pods, and met no fault or stalled watch.
	synced time.Time
	// current is nil while the worker is idle.
	current *invocation

	mu     sync.Mutex
	parked []*call
}

type invocation struct {
	batch sqssim.Batch
	ctx   context.Context
	kill  context.CancelCauseFunc
	began time.Time
	// evicted holds the pods that it has moved for price or drift.
	evicted []*pod
	// spent counts the ready pods that it has evicted, by the index of their app.
	spent [mostApps]int
	// wentFirst is set, likewise, once one of those has gone before its successor was made.
	wentFirst [mostApps]bool
	// impaired holds the machines that EC2 has told it fail a status check.
	impaired              []*machine
	watchedPods, metFault bool
	// listed is the Node whose pods it last read, at listedAt.
	listed   string
	listedAt time.Time

	finished bool
	response events.SQSEventResponse
	err      error
}

// call is an AWS call that waits for the scheduler.
type call struct {
	awssim.Call
	ctx        context.Context
	serve      func() *http.Response
	answer     chan *http.Response // nil is a broken connection
	invocation *invocation
}

var (
	errCrash  = errors.New("the worker crashed")
	errBroken = errors.New("the connection broke")
)

// nextHasher is a later release's.
var nextHasher = specdiff.Hasher{Version: specdiff.Current().Version + 1, Sum: func(b []byte) uint64 { return ^specdiff.Current().Sum(b) }}

func (w *world) newWorker(s *stack, f deployment.Function, number int) *worker {
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], w.Uint64())
	k := &worker{name: fmt.Sprintf("%s.%s%d", s.Name, f.Name, number), stack: s, random: rand.NewChaCha8(seed)}
	log := slog.NewTextHandler(&k.logs, &slog.HandlerOptions{Level: slog.LevelWarn})
	k.process = &sandbox.Process{
		Function: f, Deployment: s.Deployment, Options: operator.Options{Log: slog.New(log), Random: k},
		Config: w.config(k.name, func(ctx context.Context, c awssim.Call, serve func() *http.Response) (*http.Response, error) {
			if f.Name == "watcher" && c.Action == "DescribeCluster" {
				return serve(), nil // each of its watches makes the same call, so no seed could order them
			}
			return k.park(&call{Call: c, ctx: ctx, serve: serve}, w.stir)
		}),
	}
	if w.cluster != nil {
		k.process.Cluster = w.clusterTransport(k)
	}
	w.workers = append(w.workers, k)
	return k
}

// Read is the worker's randomness. It keeps what may become a client token.
func (k *worker) Read(p []byte) (int, error) {
	n, err := k.random.Read(p)
	if id, err := uuid.NewRandomFromReader(bytes.NewReader(p)); err == nil {
		k.drawn = append(k.drawn, id)
	}
	return n, err
}

func (k *worker) park(c *call, stir func()) (*http.Response, error) {
	c.answer = make(chan *http.Response, 1)
	k.mu.Lock()
	k.parked = append(k.parked, c)
	k.mu.Unlock()
	stir()
	select {
	case response := <-c.answer:
		if response == nil {
			return nil, errBroken
		}
		return response, nil
	case <-c.ctx.Done():
		return nil, c.ctx.Err()
	}
}

// attend takes in what the workers have done since the last step, and gives idle ones their next batch.
func (w *world) attend() {
	for _, k := range w.workers {
		if k.current == nil {
			continue
		}
		for _, id := range k.drawn {
			w.minted[id.String()] = minting{w.viewedAt(k), k.current.began, time.Now()}
		}
		if k.current.ctx.Err() != nil {
			k.logs.Reset() // a process that has crashed logs nothing
		}
		for _, line := range slices.Sorted(strings.Lines(k.logs.String())) { // parallel calls log in any order
			_, text, _ := strings.Cut(line, "msg=")
			w.log("%s logs %s", k.name, strings.TrimSpace(text))
		}
		// A worker's parallel calls park in any order.
		slices.SortFunc(k.parked, func(a, b *call) int { return strings.Compare(testenv.Identity(a.Call), testenv.Identity(b.Call)) })
		for _, c := range k.parked {
			w.route(k, c)
		}
		k.drawn, k.parked = nil, nil
		if k.logs.Reset(); k.current.finished {
			w.finish(k)
		}
	}
	for _, s := range w.stacks {
		for _, f := range s.functions {
			if f.Queue != "" && !f.polling && len(f.idle()) > 0 && len(w.cloud.SQS.Visible(f.queue)) > 0 {
				f.polling = true
				w.after(w.span(time.Millisecond, w.faults.slowestPoll), func() { w.poll(f) })
			}
		}
	}
}

// poll is Lambda's poller: it hands some of the visible messages, in any order, to an idle worker.
func (w *world) poll(f *function) {
	f.polling = false
	visible := w.cloud.SQS.Visible(f.queue)
	if w.strikes(w.faults.reorder) && len(visible) > 1 {
		w.Shuffle(len(visible), func(i, j int) { visible[i], visible[j] = visible[j], visible[i] })
		w.tally[reorderedBatches]++
	}
	var chosen []sqssim.Ref
	for _, m := range visible[:min(len(visible), oneOf(w.dice, 1, deployment.BatchSize, deployment.BatchSize))] {
		if w.strikes(w.faults.duplicate) {
			w.cloud.SQS.Duplicate(f.queue, m, w.span(time.Millisecond, 15*time.Minute))
			w.tally[duplicateMessages]++
		}
		if w.strikes(w.faults.late) {
			w.cloud.SQS.Delay(f.queue, m.Ref, w.span(time.Second, 10*time.Minute))
			w.tally[lateMessages]++
			continue
		}
		chosen = append(chosen, m.Ref)
	}
	if batch := w.cloud.SQS.TakeChosen(f.queue, chosen...); len(batch.Messages) > 0 {
		w.invoke(f, batch)
	}
}

// invoke starts an idle worker of a function, if there is one.
func (w *world) invoke(f *function, batch sqssim.Batch) {
	idle := f.idle()
	if len(idle) == 0 {
		return
	}
	k := idle[0] // Lambda prefers a warm one
	if k.stack.upgrading && !k.upgraded && (w.calm || w.chance(0.4)) {
		p := k.process
		k.upgraded, p.Options.Hasher = true, nextHasher
		k.process = &sandbox.Process{Function: p.Function, Config: p.Config, Deployment: p.Deployment, Options: p.Options}
		w.log("%s is upgraded", k.name)
	}
	if len(idle) < len(f.workers) {
		w.tally[overlappingInvocations]++
	}
	w.tally.countIf(passes, f.Name == "pods")
	w.tally.countIf(overlappingPasses, f.Name == "pods" && len(idle) < len(f.workers))
	if !k.upgraded && slices.ContainsFunc(k.stack.workers(), func(o *worker) bool { return o.upgraded }) {
		w.tally[oldAmongNew]++
	}
	w.log("%s starts", k.name)
	for _, m := range batch.Messages {
		w.logBody(m.Body, "%s gets", k.name)
	}
	ctx, kill := context.WithCancelCause(w.ctx)
	in := &invocation{batch: batch, ctx: ctx, kill: kill, began: time.Now()}
	k.current = in
	w.running.Go(func() {
		if f.Queue == "" {
			in.err = k.process.Run(ctx)
		} else {
			in.response, in.err = k.process.Handle(ctx, batch.Event)
		}
		in.finished = true
		w.stir()
	})
}

func (w *world) finish(k *worker) {
	in := k.current
	k.current = nil
	in.kill(nil)
	for _, m := range in.impaired {
		if m.stack == k.stack && by(m.firstHeard, in.began) && !in.metFault && in.err == nil {
			note(&m.knownImpaired)
		}
	}
	if in.watchedPods && !in.metFault && !w.cluster.wasStale(interval{in.began, time.Now()}) {
		k.synced = in.began
	}
	switch {
	case errors.Is(in.err, sandbox.ErrPanic):
		w.fail(noPanic, "%s: %v", k.name, in.err)
	case errors.Is(in.err, context.DeadlineExceeded):
		w.tally[timeouts]++
	}
	if in.err != nil {
		w.log("%s fails: %v", k.name, in.err)
	}
	if k.process.Function.Name == "teardown" && in.err == nil {
		w.checkDestroyed(k.stack)
	}
	if len(in.batch.Messages) == 0 {
		return
	}
	failed := w.cloud.SQS.Finish(in.batch, in.response, in.err)
	for _, m := range in.batch.Messages {
		if sent := w.messages[m.ID]; sent != nil && !slices.ContainsFunc(failed, func(f sqssim.Message) bool { return f.Ref == m.Ref }) {
			w.acknowledged(sent)
		}
	}
}

// sweep runs every deployment's sweep, now and then twice at once. It also starts the watcher, if that is due.
func (w *world) sweep() {
	if c := w.cluster; c != nil && time.Since(c.watched) >= deployment.WatchPeriod {
		c.watched = time.Now()
		w.invoke(c.watcher, sqssim.Batch{})
	}
	for _, s := range w.stacks {
		w.invoke(s.sweep, sqssim.Batch{})
		if w.strikes(0.05) {
			w.invoke(s.sweep, sqssim.Batch{})
		}
	}
}
