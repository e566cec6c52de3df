package command

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/client"
)

// goal is the value of --for. The zero goal is what apply --wait waits for.
type goal struct {
	gone      bool
	phase     api.Phase
	condition string
	status    api.ConditionStatus
}

func parseGoal(text string, kind api.Kind) (goal, error) {
	key, value, _ := strings.Cut(strings.ToLower(text), "=")
	request := kind == api.KindRequest
	switch {
	case text == "" && request:
		return goal{phase: api.Fulfilled}, nil
	case text == "":
		return goal{}, nil
	case key == "delete" && value == "":
		return goal{gone: true}, nil
	case key == "phase" && request:
		if phase, ok := spelt(value, api.Fulfilled, api.Ended, api.Failed); ok {
			return goal{phase: phase}, nil
		}
	case key == "condition" && !request:
		name, value, given := strings.Cut(value, "=")
		if status, ok := spelt(value, api.True, api.False, api.Unknown); name != "" && ok {
			return goal{condition: name, status: status}, nil
		} else if name != "" && !given {
			return goal{condition: name, status: api.True}, nil
		}
	}
	if request {
		return goal{}, fmt.Errorf("--for %q: a request takes delete, phase=Fulfilled, phase=Ended or phase=Failed", text)
	}
	return goal{}, fmt.Errorf("--for %q: %s take delete, condition=TYPE or condition=TYPE=False", text, usualName(kind))
}

// spelt returns the choice that a word spells, in any case.
func spelt[S ~string](word string, choices ...S) (S, bool) {
	for _, choice := range choices {
		if strings.EqualFold(word, string(choice)) {
			return choice, true
		}
	}
	return "", false
}

// check says how far an object is from the goal. Its error means that waiting is of no use.
func (g goal) check(ctx context.Context, r *remote, ref api.Ref) (client.Progress, error) {
	found, err := r.find(ctx, ref, query{})
	if g.gone && errors.Is(err, client.ErrNotFound) {
		return client.Progress{Done: true, Reason: "Gone"}, nil
	} else if err != nil {
		return client.Progress{}, err
	}
	o := found[0]
	if request, ok := o.value.(*api.CapacityRequest); ok {
		return g.checkRequest(request)
	}
	cs := o.conditions()
	cause := trouble(o.meta, cs)
	p := client.Progress{Reason: cause.Reason, Message: cause.Message}
	switch pool, _ := o.value.(*api.NodePool); {
	case g.gone:
		p.Reason = cmp.Or(p.Reason, "Exists")
	case g.condition != "":
		return g.checkCondition(cs), nil
	case !o.meta.DeletionTimestamp.IsZero():
		return p, fmt.Errorf("%s will not be ready: %s: %s", ref, p.Reason, p.Message)
	case len(cs) > 0 && !cs.IsTrue(api.Ready):
	case pool != nil && pool.Spec.Replicas != nil && pool.Status.ReadyNodes < *pool.Spec.Replicas:
		p.Reason, p.Message = cs.Get(api.Progressing).Reason, cs.Get(api.Progressing).Message
	default:
		p = client.Progress{Done: true, Reason: api.Ready}
	}
	return p, nil
}

func (g goal) checkCondition(cs api.Conditions) client.Progress {
	for _, c := range cs {
		if strings.EqualFold(c.Type, g.condition) {
			return client.Progress{Done: c.Status == g.status, Reason: c.Type + "=" + string(c.Status), Message: c.Message}
		}
	}
	// Drifted and Draining are there only while they are true.
	_, absentIsFalse := spelt(g.condition, api.Drifted, api.Draining, api.Terminating)
	types := each(cs, func(c api.Condition) string { return c.Type })
	return client.Progress{Done: absentIsFalse && g.status == api.False, Reason: "NoSuchCondition", Message: "it has " + strings.Join(types, ", ")}
}

func (g goal) checkRequest(r *api.CapacityRequest) (client.Progress, error) {
	s := r.Status
	p := client.Progress{Reason: s.Reason, Message: s.Message}
	over := s.Phase == api.Ended || s.Phase == api.Failed
	switch {
	case g.gone:
	case s.Phase == g.phase:
		p.Done = true
	case g.phase == api.Fulfilled && s.Reason == "Completed": // its machines came and went between two looks
		p.Done = true
	case over, g.phase == api.Failed && s.Phase == api.Fulfilled:
		return p, fmt.Errorf("%s is %s, and will never be %s: %s: %s", r.Ref(), s.Phase, g.phase, s.Reason, s.Message)
	}
	return p, nil
}

// conditions returns the status.conditions of an object of any kind.
func (o object) conditions() api.Conditions {
	text, _ := json.Marshal(o.value) // objects always encode
	return detailOf(api.Event{Detail: text}).Status.Conditions
}
