package store

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func TestMigrations(t *testing.T) {
	const past, future = `"2001-01-01T00:00:00Z"`, `"2999-01-01T00:00:00Z"`
	for _, row := range []struct {
		name      string
		format    int64
		record    state.Record
		doc, want string
	}{
		{"a request's machine", 1, &state.NodeClaim{}, `{"request":"r"}`, `{"owner":"request","phase":"Booting"}`},
		{"a static machine", 1, &state.NodeClaim{}, `{"ready":` + past + `}`, `{"owner":"staticPool","phase":"Ready"}`},
		{"a launch for a request", 1, &state.Launch{}, `{"shares":[{"request":"r","count":1}]}`, `{"origin":{"owner":"request"}}`},
		{"an open launch", 1, &state.Request{}, `{"phase":"Pending","spec":{"count":3},"placed":1,"launch":"l"}`, `{"inFlight":{"l":{"count":2}}}`},
		{"one that format 2 carried over", 2, &state.Request{}, `{"phase":"Pending","spec":{"count":1},"launch":"l"}`, `{"inFlight":{"l":{"count":1}}}`},
		{"a move's machine", 2, &state.NodeClaim{}, `{"owner":"pods","ending":{"reason":"Drifted"}}`, `{"phase":"Draining","ending":{"roomFirst":true}}`},
		{"a grace period", 2, &state.NodeClaim{}, `{"owner":"standby","ending":{"terminate":` + future + `}}`, `{"owner":"standby","phase":"Draining"}`},
		{"one that is over", 2, &state.NodeClaim{}, `{"ending":{"terminate":` + past + `}}`, `{"phase":"Terminating"}`},
		{"a halted roll", 2, &state.Usage{}, `{"wait":{"reason":"RollHalted"}}`, `{"stalled":{"reason":"RollHalted"}}`},
		{"a pool at its limit", 2, &state.Usage{}, `{"wait":{"reason":"LimitReached","limits":"p"}}`, `{"wait":{"reason":"LimitReached","limits":"p"}}`},
		{"a move that launches", 2, &state.Move{}, `{"started":` + past + `}`, `{"stage":"Launching","since":` + past + `,"room":"pods","roomFirst":true}`},
		{"one that drains", 2, &state.Move{}, `{"draining":` + past + `}`, `{"stage":"Draining","since":` + past + `}`},
		{"one that was undone", 2, &state.Move{}, `{"undone":` + past + `,"inVain":2}`, `{"stage":"Undone","since":` + past + `,"wastedAttempts":2}`},
	} {
		t.Run(row.name, func(t *testing.T) {
			if err := decode(item{formatAttribute: number(row.format), plainAttribute: &types.AttributeValueMemberS{Value: row.doc}}, row.record); err != nil {
				t.Fatal(err)
			}
			if path := lost(generic(t, json.RawMessage(row.want)), generic(t, row.record), fmt.Sprintf("%T", row.record)); path != "" {
				t.Errorf("%s is wrong in %+v", path, row.record)
			}
		})
	}
}
