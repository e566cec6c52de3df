package command_test

import (
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func TestAMachineGoesByItsNodesNameAndAStuckDrainIsAProblem(t *testing.T) {
	const node = "ip-10-0-0-1.ec2.internal"
	_, cfg := start(t, sandbox.Options{})
	run(t, 0, "apply --wait -f -", class+pool("default", "")+request("name: job", "resources: {cpu: 1}"))
	table := store.New(cfg, sandbox.Demo)
	claims, err := store.Collect(table.Claims(t.Context(), "default"))
	check(t, err)
	c := claims[0]
	tx, err := table.Begin(t.Context(), state.Scope{Pools: []string{c.Pool}, Requests: []string{c.Request}})
	check(t, err)
	tx.PodsOn = true
	tx.SetNode(c, state.NodeStatus{Name: node, Blocked: time.Now(), Stuck: true, Waiting: "pod shop/web is held by its PodDisruptionBudget"})
	tx.Drain(c, state.NodeDeleted, "its Node was deleted")
	check(t, table.Commit(t.Context(), tx.Flush(), time.Now()))

	has(t, ok(t, "status -o json"), `"healthy": false`, "the drain of Node "+node, "shop/web")
	has(t, ok(t, "get nodeclaim -o wide "+node), c.ID, "NODE", node)
	has(t, ok(t, "describe nodeclaim "+node), c.ID, "shop/web")
	has(t, ok(t, "delete nodeclaim "+node), c.ID)
	run(t, 0, "apply --wait -f -", "{apiVersion: fleetwright/v1, kind: Signal, spec: {instanceID: "+c.ID+", state: drained}}")
	has(t, ok(t, "events nodeclaim "+node), "NodeClaim Terminated", c.ID)
}
