package doctor

import (
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// node waits for the machine to join the cluster, which tests its boot data, its role's access entry and its network.
func (e *experiment) node(ctx context.Context) Result {
	var joined state.NodeStatus
	err := within(ctx, time.Until(e.launch.Created.Add(e.timeout)), func() (bool, error) {
		machines, err := e.store.LookUpClaims(ctx, e.machine.ID)
		if claim := machines[e.machine.ID].Claim; claim != nil {
			joined = claim.Node
		}
		return !joined.Initialized.IsZero(), err
	})
	switch {
	case ctx.Err() != nil:
		return outcome(Skip, "interrupted")
	case err != nil:
		return unchecked("dynamodb:BatchGetItem", err)
	case joined.Name == "":
		return outcome(Fail, "%s did not join the cluster within %s", e.machine.ID, e.timeout).
			fix("check the node role's policies and access entry, and that the class's subnets and security groups reach the cluster")
	case joined.Initialized.IsZero():
		return outcome(Fail, "Node %s was not initialized within %s: %s", joined.Name, e.timeout, joined.Waiting).
			fix("check the DaemonSets that a Node needs in order to be Ready, such as the CNI's")
	}
	limited, cancel := context.WithTimeout(ctx, visibleWithin)
	defer cancel()
	return e.allocatable(limited, joined.Name)
}

// allocatable compares what the real kubelet reports with what our formulas expected of the machine's type and image.
func (e *experiment) allocatable(ctx context.Context, name string) Result {
	return e.inCluster(ctx, "list Nodes", func(client *kube.Client) (Result, error) {
		node, err := client.Node(ctx, name)
		if node == nil {
			return outcome(Fail, "the machine's Node is gone").fix("run `fleetwright events request %s`", e.name), err
		}
		has, expected := node.Status.Allocatable, e.machine.Allocatable
		var figures []string
		short := false
		for _, r := range []struct {
			name          resources.Name
			has, expected *resource.Quantity
		}{
			{resources.CPU, has.Cpu(), resource.NewMilliQuantity(expected[resources.CPU], resource.DecimalSI)},
			{resources.Memory, has.Memory(), resource.NewQuantity(expected[resources.Memory], resource.BinarySI)},
			{resources.Pods, has.Pods(), resource.NewQuantity(expected[resources.Pods], resource.DecimalSI)},
		} {
			figures = append(figures, fmt.Sprintf("%s %s (expected %s)", r.name, r.has, r.expected))
			short = short || r.has.Cmp(*r.expected) < 0
		}
		if short {
			return outcome(Warn, "the Node has less than was expected: %s", strings.Join(figures, ", ")).
				fix("state the image's reservations in the class's kubelet settings, else report this; the workers correct their plans once they have seen such a Node"), nil
		}
		return outcome(OK, "the Node joined, and has %s", strings.Join(figures, ", ")), nil
	})
}
