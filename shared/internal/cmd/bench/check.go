package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v4"
	"k8s.io/apimachinery/pkg/api/resource"
)

// checker verifies plans from published facts. It uses none of the product's code, so that no mistake is made twice.
type checker struct {
	// Types holds Karpenter's own labels and allocatable resources.
	Types map[string]struct {
		Labels    map[string]string
		Resources map[string]resource.Quantity
	}
	OnDemandPrices map[string]float64
}

// problem is the spec of a request.
type problem struct {
	Requirements []rule
	Workloads    []struct {
		Name      string
		Count     int
		Resources map[string]string
	}
}

type rule struct {
	Key, Operator string
	Values        []string
}

func newChecker(data string) (*checker, error) {
	c := &checker{}
	if err := readJSON(filepath.Join(data, "catalog.json"), c); err != nil {
		return nil, err
	}
	return c, readJSON(filepath.Join(data, "instance-labels.json"), &c.Types)
}

func readJSON(path string, into any) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(content, into)
}

// verdict describes a valid plan.
type verdict struct {
	dollars  float64
	machines int
}

// check says why a plan does not solve a request.
func (c *checker) check(request string, plan printed) (v verdict, err error) {
	var doc struct{ Spec problem }
	if err := yaml.Unmarshal([]byte(request), &doc); err != nil {
		return v, err
	}
	if len(plan.Waiting) > 0 {
		return v, fmt.Errorf("the request would wait: %s", plan.Waiting[0].Message)
	}
	placed := map[string]int{}
	for _, l := range plan.Launches {
		if err := c.checkGroup(doc.Spec, l); err != nil {
			return v, fmt.Errorf("%d of %s: %w", l.Count, l.InstanceType, err)
		}
		for name, replicas := range l.Workloads {
			placed[name] += replicas * l.Count
		}
		v.dollars, v.machines = v.dollars+c.OnDemandPrices[l.InstanceType]*float64(l.Count), v.machines+l.Count
	}
	for _, w := range doc.Spec.Workloads {
		if placed[w.Name] != w.Count {
			return v, fmt.Errorf("%d of the %d replicas of %s are placed", placed[w.Name], w.Count, w.Name)
		}
		delete(placed, w.Name)
	}
	if len(placed) > 0 {
		return v, fmt.Errorf("nobody asked for %v", placed)
	}
	if rounding := 1e-6 * float64(v.machines); math.Abs(v.dollars-plan.HourlyPrice) > rounding {
		return v, fmt.Errorf("the plan says $%g an hour, and its machines cost $%g", plan.HourlyPrice, v.dollars)
	}
	return v, nil
}

func (c *checker) checkGroup(p problem, l group) error {
	t, known := c.Types[l.InstanceType]
	if !known || c.OnDemandPrices[l.InstanceType] <= 0 || l.CapacityType != "on-demand" || l.Count < 1 {
		return fmt.Errorf("that cannot be bought as %s at a published price", l.CapacityType)
	}
	for _, r := range p.Requirements {
		value, present := t.Labels[r.Key]
		if r.Key == "karpenter.sh/capacity-type" {
			value, present = l.CapacityType, true
		}
		if !r.allows(value, present) {
			return fmt.Errorf("%q does not meet %v", value, r)
		}
	}
	need := map[string]int64{} // in thousandths
	for _, w := range p.Workloads {
		replicas := int64(l.Workloads[w.Name])
		if replicas < 0 {
			return fmt.Errorf("each holds %d of %s", replicas, w.Name)
		}
		need["pods"] += replicas * 1000
		for name, amount := range w.Resources {
			each, err := resource.ParseQuantity(amount)
			if err != nil {
				return err
			}
			need[name] += replicas * each.MilliValue()
		}
	}
	for name, amount := range need {
		if has := t.Resources[name]; amount > has.MilliValue() {
			return fmt.Errorf("each needs %g of %s, and has %s", float64(amount)/1000, name, &has)
		}
	}
	return nil
}

// allows knows the operators that the problems use. Any other fails the check.
func (r rule) allows(value string, present bool) bool {
	switch r.Operator {
	case "In":
		return present && slices.Contains(r.Values, value)
	case "NotIn":
		return !present || !slices.Contains(r.Values, value)
	case "Gt", "Lt":
		n, err := strconv.Atoi(value)
		bound, boundErr := strconv.Atoi(r.Values[0])
		return err == nil && boundErr == nil && n != bound && (n > bound) == (r.Operator == "Gt")
	}
	return false
}
