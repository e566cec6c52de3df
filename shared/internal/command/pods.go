package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/client"
	"github.com/fleetwright/fleetwright/shared/internal/command/doctor"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

var errPodsOff = errors.New("pods are off in this deployment\n  deploy with the context keys pods=true and cluster, or try `fleetwright sandbox --kubeconfig FILE`")

// pendingPod is a pod with its place, or the reason that it has none.
type pendingPod struct {
	state.PodRecord
	Machine string `json:"machine,omitempty"`
	Node    string `json:"node,omitempty"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// omitted counts the pods that the report had no room for.
	omitted int
}

// podsOn is false if the deployment cannot be asked. The command that follows says why.
func (a *app) podsOn(ctx context.Context) bool {
	r, err := a.connect(ctx)
	if err != nil {
		return false
	}
	var catalog state.CatalogPointer
	return r.store.Fill(ctx, &catalog) == nil && catalog.Pods
}

// readReport reads one of the pods function's reports. It fails rather than pass off an old one as current.
func (r *remote) readReport(ctx context.Context, report state.Record) error {
	var catalog state.CatalogPointer
	var cluster state.ClusterStatus
	switch err := r.store.Fill(ctx, &catalog, &cluster, report); {
	case err != nil:
		return err
	case !catalog.Pods:
		return errPodsOff
	case cluster.Problem.Code == state.ClusterUnreachable:
		return fmt.Errorf("the pods function cannot read the cluster: %s", oneLine(cluster.Problem.Message))
	case isStale(&cluster, &catalog, time.Now()):
		return errors.New("the pods function is not running, so its last report is out of date\n  read its log")
	}
	return nil
}

// isStale reports whether the pods function should have read the cluster since it last did.
func isStale(s *state.ClusterStatus, catalog *state.CatalogPointer, now time.Time) bool {
	return now.Sub(cmp.Or(s.Seen, catalog.Complete)) > doctor.StaleSweep
}

func (r *remote) pendingPods(ctx context.Context) ([]object, error) {
	var report state.PodReport
	if err := r.readReport(ctx, &report); err != nil {
		return nil, err
	}
	var objects []object
	for _, g := range report.Groups {
		for _, p := range g.Pods {
			objects = append(objects, object{
				&pendingPod{p, g.Machine, g.Node, g.Reason, g.Message, report.Omitted},
				api.ObjectMeta{Name: p.Namespace + "/" + p.Name},
				[]string{p.Namespace, p.Name, g.Reason, g.Machine, g.Node, age(p.Created)},
			})
		}
	}
	slices.SortFunc(objects, func(x, y object) int { return cmp.Compare(x.meta.Name, y.meta.Name) })
	return objects, nil
}

// pendingPod finds the pods of a name, in any namespace.
func (r *remote) pendingPod(ctx context.Context, name string) ([]object, error) {
	pods, err := r.pendingPods(ctx)
	pods = slices.DeleteFunc(pods, func(o object) bool { return o.value.(*pendingPod).Name != name })
	if err == nil && len(pods) == 0 {
		err = fmt.Errorf("pod %q: %w among those that are pending", name, client.ErrNotFound)
	}
	return pods, err
}

// notePods explains each different message in a table of pods once, by its first pod.
func (a *app) notePods(objects []object, output format) {
	const mostNotes = 20
	explained := map[string]bool{}
	for _, o := range objects {
		if p, ok := o.value.(*pendingPod); ok && output != asWide && !explained[p.Message] && len(explained) < mostNotes {
			explained[p.Message] = true
			a.notef("pod %s: %s: %s", o.meta.Name, p.Reason, oneLine(p.Message))
		}
	}
	if p, ok := objects[0].value.(*pendingPod); ok && p.omitted > 0 {
		a.notef("%d more are pending than can be listed", p.omitted)
	}
}

// podsHealth is what status says of the cluster.
type podsHealth struct {
	Cluster string    `json:"cluster"`
	Seen    time.Time `json:"seen,omitzero"`
	Pending int       `json:"pending"`
	// Binding is false once the cluster has refused to let us bind a pod.
	Binding bool `json:"binding"`
	// Patching is false while the cluster does not let us patch pods.
	Patching bool `json:"patching"`
}

func (h *health) checkPods(c *state.Snapshot, now time.Time) {
	if !c.Catalog().Pods {
		return
	}
	s := c.Cluster()
	h.Pods = &podsHealth{c.Catalog().Cluster, s.Seen, s.Pending, !s.BindDenied, !s.PatchDenied}
	switch {
	case s.Problem.Code == state.ClusterUnreachable:
		h.problemf("cluster %q cannot be read, so pods get no machines: %s", h.Pods.Cluster, s.Problem.Message)
	case s.Problem.Code != "":
		h.problemf("the pods function's last reconcile failed: %s", s.Problem.Message)
	case isStale(s, c.Catalog(), now):
		h.problemf("the pods function is not running, so pods get no machines: read its log")
	case s.OverLimit:
		h.problemf("%s", state.OverLimitWarning)
	}
}

func (h *podsHealth) rows() [][]string {
	if h == nil {
		return nil
	}
	cluster, binding := h.Cluster+", not read yet", "by Fleetwright"
	if !h.Seen.IsZero() {
		cluster = fmt.Sprintf("%s, read %s ago, with %s", h.Cluster, age(h.Seen), plural.Count(h.Pending, "pending pod"))
	}
	if !h.Binding {
		binding = "refused, so kube-scheduler places all pods and may strand some: `fleetwright cluster-role` grants pods/binding"
	}
	patching := "allowed, so moves start successors first"
	if !h.Patching {
		patching = "refused, so moves evict pods before their successors are ready: `fleetwright cluster-role` grants the right to patch pods"
	}
	return [][]string{{"Cluster:", cluster}, {"Binding:", binding}, {"Patching:", patching}}
}
