package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/queue"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/state/view"
)

// stage is the running sandbox, and what was last read from it. It keeps the first error.
type stage struct {
	ctx   context.Context
	box   *sandbox.Sandbox
	bus   *queue.Client
	store *store.Store
	err   error

	class   *api.EC2NodeClass
	pool    *api.NodePool
	request *state.Request
	claims  []*api.NodeClaim
}

func start(ctx context.Context) (*stage, error) {
	box, err := sandbox.Start(ctx, sandbox.Options{Listen: "127.0.0.1:0"})
	if err != nil {
		return nil, err
	}
	cfg := box.Cloud.Config("demo", nil)
	return &stage{ctx: ctx, box: box, bus: queue.New(cfg, sandbox.Demo), store: store.New(cfg, sandbox.Demo)}, nil
}

func (s *stage) close() error { return errors.Join(s.err, s.box.Close()) }

func (s *stage) say(heading string) { fmt.Printf("\n%s\n", heading) }

func (s *stage) show(format string, args ...any) { fmt.Printf("   "+format+"\n", args...) }

func (s *stage) expect(holds bool, otherwise string) {
	if !holds {
		s.err = cmp.Or(s.err, errors.New(otherwise))
	}
}

func (s *stage) file(name string) string {
	text, err := os.ReadFile(name)
	s.err = cmp.Or(s.err, err)
	return string(text)
}

func (s *stage) send(q deployment.Queue, body string) {
	_, err := s.bus.Send(s.ctx, q, queue.Message{Body: body})
	s.err = cmp.Or(s.err, err)
}

// until reads the table again and again, and reports whether something came to hold.
func (s *stage) until(what string, holds func() bool) bool {
	for ; s.err == nil; time.Sleep(20 * time.Millisecond) {
		if err := s.read(); err != nil {
			s.err = fmt.Errorf("waiting until %s: %w", what, err)
		} else if holds() {
			return true
		}
	}
	return false
}

func (s *stage) read() error {
	snapshot, err := s.store.Snapshot(s.ctx)
	if err != nil {
		return err
	}
	s.class, s.pool, s.claims = nil, nil, nil
	if c := snapshot.Class("default"); c != nil {
		s.class = view.Class(c)
	}
	if p := snapshot.Pool("default"); p != nil {
		s.pool = view.Pool(snapshot, p)
	}
	requests, err := s.store.Requests(s.ctx, requestName)
	if err != nil {
		return err
	}
	claims, err := store.Collect(s.store.Claims(s.ctx, "default"))
	for _, c := range claims {
		s.claims = append(s.claims, view.NodeClaim(c))
	}
	s.request = requests[requestName]
	return err
}

func (s *stage) allClaims(are func(*api.NodeClaim) bool) func() bool {
	return func() bool { return !slices.ContainsFunc(s.claims, func(c *api.NodeClaim) bool { return !are(c) }) }
}

func (s *stage) drifted() (n int) {
	for _, c := range s.claims {
		if c.Status.Conditions.IsTrue(api.Drifted) {
			n++
		}
	}
	return n
}

// leftovers counts what the deployment has in the simulated EC2 and IAM.
type leftovers struct{ machines, templates, profiles int }

func (l leftovers) String() string {
	return fmt.Sprintf("machines: %d, launch templates: %d, instance profiles: %d", l.machines, l.templates, l.profiles)
}

func (s *stage) leftovers() (l leftovers) {
	count := func(n *int, has map[string]string) {
		if has[tags.Deployment] == sandbox.Demo.Name {
			*n++
		}
	}
	for _, i := range s.box.Cloud.EC2.Instances() {
		if i.State != ec2sim.Terminated {
			count(&l.machines, i.Tags)
		}
	}
	for _, t := range s.box.Cloud.EC2.Templates() {
		count(&l.templates, t.Tags)
	}
	for _, p := range s.box.Cloud.IAM.Profiles() {
		count(&l.profiles, p.Tags)
	}
	return l
}
