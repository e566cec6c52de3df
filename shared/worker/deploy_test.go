package worker

import (
	"context"
	"encoding/json"
	"errors"
	"testing"

	"github.com/aws/aws-lambda-go/cfn"
)

func TestAnEventWithNoResponseURLGetsTheOutcomeAsItsAnswer(t *testing.T) {
	refusal := errors.New("machines are running")
	for payload, want := range map[string]cfn.RequestType{
		`{"tf": {"action": "create", "prev_input": null}}`: cfn.RequestCreate,
		`{"tf": {"action": "update", "prev_input": {}}}`:   cfn.RequestUpdate,
		`{"tf": {"action": "delete", "prev_input": {}}}`:   cfn.RequestDelete,
		`{"RequestType": "Delete"}`:                        cfn.RequestDelete,
		`{"tf": {"action": "read"}}`:                       "",
		`{}`:                                               "",
	} {
		var event deployEvent
		if err := json.Unmarshal([]byte(payload), &event); err != nil {
			t.Fatal(err)
		}
		var got cfn.RequestType
		err := answer(t.Context(), event, func(_ context.Context, e cfn.Event) (string, map[string]any, error) {
			got = e.RequestType
			return "", nil, refusal
		})
		if got != want || err == nil || errors.Is(err, refusal) != (want != "") {
			t.Errorf("%s ran %q and gave %v, want %q", payload, got, err, want)
		}
	}
}
