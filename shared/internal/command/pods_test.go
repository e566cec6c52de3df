package command_test

import (
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func TestTheCommandLineShowsWhatThePodsFunctionStored(t *testing.T) {
	_, cfg := start(t, sandbox.Options{})
	consolidating := pool("default", "disruption: {consolidateAfter: 1m}")
	has(t, fails(t, "get pods"), "pods=true")
	has(t, fails(t, "plan"), "add -f")
	_, warnings := run(t, 0, "plan -f -", class+consolidating)
	has(t, warnings, "unless pods are on")

	table := store.New(cfg, sandbox.Demo)
	catalog, cluster := &state.CatalogPointer{}, &state.ClusterStatus{Seen: time.Now(), Pending: 2, BindDenied: true}
	check(t, table.Fill(t.Context(), catalog))
	catalog.Pods = true
	put := func(records ...state.Record) {
		check(t, table.Commit(t.Context(), state.Change{Puts: records}, time.Now()))
	}
	put(catalog, cluster,
		&state.PodReport{Groups: []state.PodGroup{
			{Machine: "i-1", Reason: "Joining", Message: "its machine is joining", Pods: []state.PodRecord{{Namespace: "shop", Name: "web"}}},
			{Reason: "NothingFits", Message: "no pool has a GPU\x1b[2J", Pods: []state.PodRecord{{Namespace: "ml", Name: "train"}}},
		}},
		&state.Move{ID: "m", Pool: "default", Reason: state.Empty, Message: "it is empty", Claims: []string{"i-2"}, Before: 100000, Stage: state.Launching, Started: time.Now()},
		&state.SavingsReport{
			Next:   []state.Move{{Pool: "default", Reason: state.Underutilized, Claims: []string{"i-3"}, Replacements: 2, Before: 400000, After: 150000}},
			Groups: []state.BlockedGroup{{Pool: "default", Reason: "DoNotDisrupt", Message: "pod ml/job has the annotation", Machines: []string{"i-2", "i-3", "i-4"}}},
		})

	listed, notes := run(t, 0, "get pods", "")
	has(t, listed, "shop", "web", "Joining", "i-1", "train", "NothingFits")
	has(t, notes, `pod ml/train: NothingFits: no pool has a GPU\u001b`)
	has(t, ok(t, "get pod web -o json"), `"machine": "i-1"`)
	has(t, fails(t, "get pod gone"), "not found")
	moves, _ := run(t, 2, "plan --detailed-exitcode", "")
	has(t, moves, "under way", "i-2", "next", "replacing 1 machine with 2", "DoNotDisrupt", "i-4", "2 moves, saving $0.3500 an hour")
	has(t, moves, "1 machine of pool default kept") // the others are in moves
	has(t, ok(t, "status"), "2 pending pods", "pods/binding")
	if _, warnings := run(t, 0, "plan -f -", class+consolidating); strings.Contains(warnings, "consolidateAfter") {
		t.Errorf("with pods on, it still warns: %s", warnings)
	}

	cluster.NoteSize(state.ClusterSize{Nodes: state.MaxNodes + 1})
	put(cluster)
	has(t, ok(t, "status"), "over the limit of 5000 Nodes")

	cluster.Seen = time.Now().Add(-time.Hour)
	put(cluster)
	has(t, fails(t, "get pods"), "out of date")
	has(t, fails(t, "plan"), "out of date")

	cluster.MarkFailed(state.ClusterUnreachable, "connection refused")
	put(cluster)
	has(t, fails(t, "get pods"), "connection refused")
	has(t, ok(t, "status"), "cannot be read")
}
