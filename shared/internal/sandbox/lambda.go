package sandbox

import (
	"context"
	"encoding/json"
	"strconv"

	"github.com/aws/aws-lambda-go/events"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ekssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/lambdasim"
)

// register shows a function in the simulated Lambda, where each invocation is a cold start.
func (s *Sandbox) register(f deployment.Function) {
	name := Demo.FunctionName(f.Name)
	function := lambdasim.Function{
		Name: name, Role: "arn:aws:iam::" + awssim.Account + ":role/" + name,
		Environment: map[string]string{
			deployment.NameVariable: Demo.Name, deployment.ClusterVariable: Demo.Cluster, deployment.PodsVariable: strconv.FormatBool(s.deployment.Pods),
		},
		Handler: func(ctx context.Context, payload []byte) (any, error) {
			process := s.newSlot(f).process()
			if f.Queue == "" {
				return nil, process.Run(ctx)
			}
			var batch events.SQSEvent
			if err := json.Unmarshal(payload, &batch); err != nil {
				return nil, err
			}
			return process.Handle(ctx, batch)
		},
	}
	if f.Queue != "" {
		function.Queue = s.Cloud.SQS.ARN(Demo.QueueName(f.Queue))
	}
	if f.Feature == deployment.Pods {
		s.Cloud.EKS.PutAccessEntry(Demo.Cluster, function.Role, ekssim.AccessEntry{Type: "STANDARD", Groups: []string{kube.Group}})
	}
	s.Cloud.Lambda.Put(function)
}
