package awssim

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/dynamosim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/eventsim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/sqssim"
)

// Provision creates what a deployment's stack holds, but for its functions.
// It fails if the name is invalid or taken.
func (c *Cloud) Provision(d deployment.Deployment, features ...deployment.Feature) error {
	if err := deployment.CheckName(d.Name); err != nil {
		return err
	}
	for _, create := range []func(deployment.Deployment, []deployment.Feature) error{c.createTables, c.createQueues, c.createRules} {
		if err := create(d, features); err != nil {
			return fmt.Errorf("provisioning deployment %s: %w", d.Name, err)
		}
	}
	return nil
}

func (c *Cloud) createTables(d deployment.Deployment, features []deployment.Feature) error {
	if deployment.GitHub.In(features) {
		key := dynamosim.Schema{Partition: dynamosim.Attribute{Name: deployment.PartitionKey, Type: "S"}}
		if err := c.DynamoDB.CreateTable(dynamosim.Table{Name: d.SecretsTable(), TTL: deployment.TTL, Key: key}); err != nil {
			return err
		}
	}
	return c.DynamoDB.CreateTable(dynamosim.Table{
		Name: d.Prefix(),
		TTL:  deployment.TTL,
		Key: dynamosim.Schema{
			Partition: dynamosim.Attribute{Name: deployment.PartitionKey, Type: "S"},
			Sort:      dynamosim.Attribute{Name: deployment.SortKey, Type: "S"},
		},
		Indexes: []dynamosim.Index{{Name: deployment.DueIndex, Key: dynamosim.Schema{
			Partition: dynamosim.Attribute{Name: deployment.DueShard, Type: "S"},
			Sort:      dynamosim.Attribute{Name: deployment.Due, Type: "N"},
		}}},
	})
}

func (c *Cloud) createQueues(d deployment.Deployment, features []deployment.Feature) error {
	dead := d.QueueName(deployment.DeadQueue)
	err := c.SQS.CreateQueue(sqssim.Queue{Name: dead, Retention: deployment.Retention})
	for _, f := range deployment.Functions(features...) {
		if f.Queue != "" {
			err = errors.Join(err, c.SQS.CreateQueue(sqssim.Queue{
				Name: d.QueueName(f.Queue), Visibility: deployment.VisibilityFactor * f.Timeout, Retention: deployment.Retention,
				DeadLetter: dead, MaxReceives: deployment.MaxReceiveCount,
			}))
		}
	}
	return err
}

func (c *Cloud) createRules(d deployment.Deployment, features []deployment.Feature) error {
	if err := c.Events.CreateBus(d.Prefix()); err != nil {
		return err
	}
	for _, rule := range deployment.Rules(features...) {
		bus := d.Prefix()
		if rule.DefaultBus {
			bus = eventsim.DefaultBus
		}
		pattern, err := json.Marshal(rule.Pattern)
		if err != nil {
			return err
		}
		if err := c.Events.Route(bus, d.Prefix()+"-"+rule.Name, string(pattern), c.SQS.ARN(d.QueueName(rule.Target))); err != nil {
			return err
		}
	}
	return nil
}
