// Package awssim is a simulated AWS account, behind AWS's own wire protocols.
//
// It covers the calls that Fleetwright and its users make, and refuses the rest. It reads the
// real clock and starts no goroutines, so under testing/synctest it runs on the fake one.
package awssim

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/account"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/arcsim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/dynamosim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/eventsim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/lambdasim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/quotasim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/sqssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/stssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

// Where everything is.
const (
	Region  = "us-east-1"
	Account = "123456789012"
)

// EventBridgeSender is the SenderId of the messages that rules deliver.
const EventBridgeSender = "AIDAEVENTBRIDGE"

// maxRequestBytes is DynamoDB's limit, the largest of any of the services.
const maxRequestBytes = 16 << 20

// Options configure a Cloud.
type Options struct {
	// Catalog holds instance types and their prices. Nil is a sample of account.FullCatalog.
	Catalog []byte
	// Types, if set, keeps only these of the catalog's types.
	Types []string
}

// Cloud is all the simulated services, as one http.Handler.
type Cloud struct {
	*account.World
	DynamoDB *dynamosim.Service
	SQS      *sqssim.Service
	Events   *eventsim.Service
	Lambda   *lambdasim.Service
	Quotas   *quotasim.Service
	ARC      *arcsim.Service

	services map[string]http.Handler // by signing name
	attached []Timed
}

// New returns an account that has a network, a cluster and images, and no deployment yet.
func New(o Options) (*Cloud, error) {
	c := &Cloud{DynamoDB: dynamosim.New(Region, Account), SQS: sqssim.New(Region, Account)}
	c.Events = eventsim.New(Region, Account, func(queueARN, body string) {
		// EventBridge tells nobody when a target is missing or refuses an event.
		_, _ = c.SQS.Send(strings.TrimPrefix(queueARN, c.SQS.ARN("")), EventBridgeSender, body)
	})
	var err error
	c.World, err = account.New(account.Options{Region: Region, Account: Account, Catalog: o.Catalog, Types: o.Types, Emit: c.Events.Emit})
	if err != nil {
		return nil, err
	}
	c.Lambda, c.Quotas, c.ARC = lambdasim.New(), &quotasim.Service{EC2: c.EC2}, &arcsim.Service{EKS: c.EKS}
	c.services = map[string]http.Handler{
		"dynamodb": c.DynamoDB, "sqs": c.SQS, "events": c.Events,
		"ec2": c.EC2, "iam": c.IAM, "ssm": c.SSM, "eks": c.EKS, "pricing": c.Pricing, "savingsplans": c.SavingsPlans,
		"lambda": c.Lambda, "arc-zonal-shift": c.ARC, "servicequotas": c.Quotas, "sts": stssim.Service{Account: Account},
	}
	return c, nil
}

// ServeHTTP hands a request to the service that it is signed for.
func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, service := wire.Credential(r)
	switch handler := c.services[service]; {
	case service == "":
		http.Error(w, "This is a simulated AWS. Call it with an SDK or the AWS CLI, signed with any credentials.", http.StatusForbidden)
	case handler == nil:
		refuse(w, service, &wire.Error{Status: http.StatusBadRequest, Code: "InvalidAction", Message: fmt.Sprintf("service %s is not simulated", service)})
	default:
		r.Body = http.MaxBytesReader(w, r.Body, maxRequestBytes)
		handler.ServeHTTP(w, r)
	}
}

// Timed is a simulation outside AWS that moves on with the cloud.
type Timed interface {
	Tick()
	// NextDue returns when Tick next has work.
	NextDue() (time.Time, bool)
}

// Attach adds a simulation to Tick and NextDue. It must be called before the cloud is shared.
func (c *Cloud) Attach(t Timed) { c.attached = append(c.attached, t) }

// Tick applies what is due.
func (c *Cloud) Tick() {
	c.World.Tick()
	for _, t := range c.attached {
		t.Tick()
	}
}

// NextDue returns when something next happens by itself: Tick has work, or a message turns visible.
func (c *Cloud) NextDue() (time.Time, bool) {
	sources := []func() (time.Time, bool){c.World.NextDue, c.SQS.NextDue}
	for _, t := range c.attached {
		sources = append(sources, t.NextDue)
	}
	return Earliest(sources...)
}

// Earliest returns the first of the times that some NextDue functions give.
func Earliest(sources ...func() (time.Time, bool)) (due time.Time, found bool) {
	for _, source := range sources {
		if at, ok := source(); ok && (!found || at.Before(due)) {
			due, found = at, true
		}
	}
	return due, found
}
