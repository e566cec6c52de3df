package client_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/client"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
)

const classAndPool = `
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  role: demo-node
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}]
  securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}]
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      nodeClassRef: {name: default}
`

// demo starts a sandbox. A real program gets its aws.Config from config.LoadDefaultConfig.
func demo() (cfg aws.Config, stop func() error) {
	s, err := sandbox.Start(context.Background(), sandbox.Options{Listen: "127.0.0.1:0"})
	check(err)
	return aws.Config{Region: "us-east-1", BaseEndpoint: &s.Endpoint, Credentials: credentials.NewStaticCredentialsProvider("user", "user", "")}, s.Close
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// Get two machines, use them, and give them back.
func Example() {
	cfg, stop := demo()
	defer func() { check(stop()) }()
	ctx, c := context.Background(), client.New(cfg, "demo")

	manifests, err := client.Parse([]byte(classAndPool))
	check(err)
	request := &api.CapacityRequest{
		Metadata: api.ObjectMeta{Name: "build-4812"},
		Spec:     api.RequestSpec{Count: 2, Resources: api.Resources{"cpu": "4", "memory": "16Gi"}, Lease: "8h"},
	}
	receipts, err := c.Send(ctx, append(manifests, request)...)
	check(err)
	check(c.Wait(ctx, receipts, nil))

	machines, err := c.NodeClaims(ctx, client.ClaimFilter{Request: "build-4812"})
	check(err)
	for _, m := range machines {
		fmt.Println(m.Status.Capacity["cpu"], "vCPUs, ready:", m.Status.Conditions.IsTrue(api.Ready))
	}

	receipts, err = c.Send(ctx, &api.Delete{Target: request.Ref()})
	check(err)
	check(c.Wait(ctx, receipts, nil))
	_, err = c.Request(ctx, "build-4812")
	fmt.Println("gone:", errors.Is(err, client.ErrNotFound))
	// Output:
	// 4 vCPUs, ready: true
	// 4 vCPUs, ready: true
	// gone: true
}

// An invalid manifest is refused before anything is sent.
func ExampleClient_Send() {
	cfg, stop := demo()
	defer func() { check(stop()) }()

	receipts, err := client.New(cfg, "demo").Send(context.Background(),
		&api.CapacityRequest{Metadata: api.ObjectMeta{Name: "fine"}},
		&api.CapacityRequest{Metadata: api.ObjectMeta{Name: "too-big"}, Spec: api.RequestSpec{Count: 1_000_000}},
	)
	fmt.Println(len(receipts), "sent, invalid:", errors.Is(err, client.ErrInvalid))
	// Output: 0 sent, invalid: true
}

// Progress says why something is not ready. Ending the context ends the wait, and nothing else.
func ExampleClient_Wait() {
	cfg, stop := demo()
	defer func() { check(stop()) }()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	c := client.New(cfg, "demo")

	pool := &api.NodePool{Metadata: api.ObjectMeta{Name: "gpu"}}
	pool.Spec.Template.Spec.NodeClassRef.Name = "missing"
	receipts, err := c.Send(ctx, pool)
	check(err)
	err = c.Wait(ctx, receipts, func(p client.Progress) {
		if p.Reason != "Sent" {
			fmt.Println(p)
			cancel()
		}
	})
	fmt.Println("cancelled:", errors.Is(err, context.Canceled))
	// Output:
	// NodePool/gpu: NodeClassNotFound: class "missing" does not exist: apply it
	// cancelled: true
}
