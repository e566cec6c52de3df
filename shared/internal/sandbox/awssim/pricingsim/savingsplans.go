package pricingsim

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

// Plan is a Savings Plan. Its rate for every type is the same share below the on-demand price.
type Plan struct {
	ID string
	// Family makes it an EC2 Instance Savings Plan, for Region. Otherwise it is a Compute Savings Plan.
	Family, Region string
	// Commitment is in dollars an hour, and Discount from 0 to 1.
	Commitment, Discount float64
	End                  time.Time
}

// SavingsPlans simulates the calls that describe an account's plans. It bills nothing.
type SavingsPlans struct {
	wire.Switches
	region    string
	instances []Instance

	mu    sync.Mutex
	plans []Plan
}

// NewSavingsPlans returns an account with no plan.
func NewSavingsPlans(region string, instances []Instance) *SavingsPlans {
	return &SavingsPlans{region: region, instances: instances}
}

// Add buys a plan.
func (s *SavingsPlans) Add(p Plan) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.plans = append(s.plans, p)
}

func (s *SavingsPlans) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	protocol, name := wire.Protocol{Version: "1.1", Invalid: "ValidationException"}, strings.TrimPrefix(r.URL.Path, "/")
	action := map[string]wire.Action{"DescribeSavingsPlans": wire.Handle(s.describePlans), "DescribeSavingsPlanRates": wire.Handle(s.describeRates)}[name]
	switch {
	case action == nil:
		protocol.Refuse(w, wire.Errorf("UnknownOperationException", "action %q is not simulated", name))
	case s.Denied(name):
		protocol.Refuse(w, wire.Errorf("AccessDeniedException", "%s", wire.NotAuthorized("savingsplans:"+name)).WithStatus(http.StatusForbidden))
	default:
		out, err := action(r)
		protocol.Answer(w, out, err)
	}
}

// pageOf returns the page that a token names, and the next one's token.
func pageOf[T any](all []T, token string, size int) (page []T, next string) {
	start, _ := strconv.Atoi(token) // the first page has none
	start = min(max(start, 0), len(all))
	if start+size < len(all) {
		return all[start : start+size], strconv.Itoa(start + size)
	}
	return all[start:], ""
}

const maxPlansPage = 1000

type plansInput struct {
	States    []string
	NextToken string
}

type planView struct {
	ID         string `json:"savingsPlanId"`
	Type       string `json:"savingsPlanType"`
	Family     string `json:"ec2InstanceFamily,omitempty"`
	Region     string `json:"region,omitempty"`
	Commitment string `json:"commitment"`
	State      string `json:"state"`
	End        string `json:"end"`
}

type plansOutput struct {
	Plans     []planView `json:"savingsPlans"`
	NextToken string     `json:"nextToken,omitempty"`
}

func (s *SavingsPlans) describePlans(_ *http.Request, in *plansInput) (out plansOutput, _ error) {
	all := []planView{}
	for _, p := range s.plans {
		v := planView{p.ID, "Compute", p.Family, p.Region, fmt.Sprintf("%.8f", p.Commitment), "active", p.End.UTC().Format("2006-01-02T15:04:05.000Z")}
		if p.Family != "" {
			v.Type = "EC2Instance"
		}
		if p.End.Before(time.Now()) {
			v.State = "retired"
		}
		if len(in.States) == 0 || slices.Contains(in.States, v.State) {
			all = append(all, v)
		}
	}
	out.Plans, out.NextToken = pageOf(all, in.NextToken, s.PageSize(maxPlansPage))
	return out, nil
}

type ratesInput struct {
	SavingsPlanID, NextToken string
	Filters                  []struct {
		Name   string
		Values []string
	}
}

type rateView struct {
	Rate      string `json:"rate"`
	UsageType string `json:"usageType"`
}

type ratesOutput struct {
	Rates     []rateView `json:"searchResults"`
	NextToken string     `json:"nextToken,omitempty"`
}

// describeRates has rates only for Linux on shared hardware in the one region.
func (s *SavingsPlans) describeRates(_ *http.Request, in *ratesInput) (out ratesOutput, _ error) {
	i := slices.IndexFunc(s.plans, func(p Plan) bool { return p.ID == in.SavingsPlanID })
	if i < 0 {
		return out, wire.Errorf("ResourceNotFoundException", "No Savings Plan has the id %s.", in.SavingsPlanID).WithStatus(http.StatusNotFound)
	}
	properties, all := map[string]string{"region": s.region, "productDescription": "Linux/UNIX", "tenancy": "shared"}, []rateView{}
	for _, f := range in.Filters {
		if properties[f.Name] == "" {
			return out, wire.Errorf("ValidationException", "The filter %q is not simulated.", f.Name)
		}
		if !slices.Contains(f.Values, properties[f.Name]) {
			return out, nil
		}
	}
	for _, t := range s.instances {
		if plan := s.plans[i]; plan.Family == "" || strings.HasPrefix(t.Type, plan.Family+".") {
			rate := fmt.Sprintf("%.10f", float64(t.Price)/1e6*(1-plan.Discount))
			all = append(all, rateView{rate, "BoxUsage:" + t.Type}, rateView{rate, "UnusedBox:" + t.Type})
		}
	}
	out.Rates, out.NextToken = pageOf(all, in.NextToken, s.PageSize(maxPlansPage))
	return out, nil
}
