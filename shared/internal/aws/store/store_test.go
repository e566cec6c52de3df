package store_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/httpclient"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/dynamosim"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

var now = time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)

// table is a store, and raw access to what is under it.
type table struct {
	*store.Store
	t    *testing.T
	db   *dynamodb.Client
	name *string
}

// contract holds what every DynamoDB must do for the store.
var contract = map[string]func(*testing.T, table){
	"a write from an old version is stale":         staleWrites,
	"a change is written whole or not at all":      wholeChanges,
	"a check guards without writing":               checks,
	"large documents and long listings come back":  largeListings,
	"a request's claims are only its own":          claimsByRequest,
	"what is due is found by time, until it isn't": dueIndex,
	"waiters come oldest first":                    waiters,
	"a newer format is refused, not misread":       newerFormat,
}

func TestStore(t *testing.T) {
	runContract(t, func(*testing.T) aws.Config {
		cloud := must(awssim.New(awssim.Options{}))
		cloud.DynamoDB.SetFaults(dynamosim.Faults{UnprocessedRate: 0.3, ReadLag: time.Hour, Seed: 1})
		return cloud.Config("test", nil)
	})
}

func TestMotoStore(t *testing.T) {
	url := os.Getenv("FLEETWRIGHT_MOTO_URL")
	if url == "" {
		t.Skip("make conformance runs this")
	}
	runContract(t, func(*testing.T) aws.Config {
		return httpclient.Wrap(aws.Config{Region: "us-east-1", BaseEndpoint: &url, Credentials: credentials.NewStaticCredentialsProvider("testing", "testing", "")})
	})
}

func runContract(t *testing.T, connect func(*testing.T) aws.Config) {
	for name, test := range contract {
		t.Run(name, func(t *testing.T) {
			cfg, d := connect(t), deployment.Deployment{Name: strings.ToLower(rand.Text()[:10])}
			tbl := table{store.New(cfg, d), t, dynamodb.NewFromConfig(cfg), aws.String(d.Prefix())}
			tbl.create()
			test(t, tbl)
		})
	}
}

func (tbl table) create() {
	schema := func(partition, sort string) []types.KeySchemaElement {
		return []types.KeySchemaElement{{AttributeName: &partition, KeyType: types.KeyTypeHash}, {AttributeName: &sort, KeyType: types.KeyTypeRange}}
	}
	in := &dynamodb.CreateTableInput{
		TableName: tbl.name, BillingMode: types.BillingModePayPerRequest, KeySchema: schema(deployment.PartitionKey, deployment.SortKey),
		AttributeDefinitions: []types.AttributeDefinition{{AttributeName: aws.String(deployment.Due), AttributeType: types.ScalarAttributeTypeN}},
		GlobalSecondaryIndexes: []types.GlobalSecondaryIndex{{
			IndexName: aws.String(deployment.DueIndex), KeySchema: schema(deployment.DueShard, deployment.Due),
			Projection: &types.Projection{ProjectionType: types.ProjectionTypeKeysOnly},
		}},
	}
	for _, name := range []string{deployment.PartitionKey, deployment.SortKey, deployment.DueShard} {
		in.AttributeDefinitions = append(in.AttributeDefinitions, types.AttributeDefinition{AttributeName: &name, AttributeType: types.ScalarAttributeTypeS})
	}
	must(tbl.db.CreateTable(tbl.t.Context(), in))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (tbl table) commit(want error, c state.Change) {
	tbl.t.Helper()
	if err := tbl.Commit(tbl.t.Context(), c, now); !errors.Is(err, want) {
		tbl.t.Fatalf("the commit gave %v, want %v", err, want)
	}
}

func puts(records ...state.Record) state.Change { return state.Change{Puts: records} }

func claim(request, id string) *state.NodeClaim {
	return &state.NodeClaim{ID: id, Request: request, ClaimTemplate: state.ClaimTemplate{Pool: "p"}}
}

func staleWrites(t *testing.T, tbl table) {
	first := &state.Usage{Pool: "p"}
	tbl.commit(nil, puts(first))
	tbl.commit(store.ErrConflict, puts(&state.Usage{Pool: "p"}))
	second := must(tbl.Snapshot(t.Context())).UsageOf("p")
	first.Machines = 1
	tbl.commit(nil, puts(first))
	tbl.commit(store.ErrConflict, puts(second))
	tbl.commit(store.ErrConflict, state.Change{Deletes: []state.Record{second}})
	if got := must(tbl.Snapshot(t.Context())).UsageOf("p"); got.Machines != 1 || got.Version != 2 {
		t.Errorf("stored usage is %+v, want one machine at version 2", got)
	}
}

func wholeChanges(t *testing.T, tbl table) {
	tbl.commit(nil, puts(&state.Usage{Pool: "p"}))
	tbl.commit(store.ErrConflict, puts(&state.Launch{ID: "l"}, &state.Usage{Pool: "p"}))
	if got := must(tbl.Launches(t.Context(), "l")); len(got) != 0 {
		t.Error("half of a stale change was written")
	}
}

func checks(t *testing.T, tbl table) {
	absent := &state.LaunchFreeze{}
	tbl.commit(nil, state.Change{Puts: []state.Record{&state.Launch{ID: "a"}}, Checks: []state.Record{absent}})
	if must(tbl.Snapshot(t.Context())).Freeze().Version != 0 {
		t.Error("a check wrote its record")
	}
	tbl.commit(nil, puts(&state.LaunchFreeze{Until: now}))
	tbl.commit(store.ErrConflict, state.Change{Puts: []state.Record{&state.Launch{ID: "b"}}, Checks: []state.Record{absent}})
}

func largeListings(t *testing.T, tbl table) {
	var ids []string
	notes := map[string]string{}
	for i := range 120 { // more than one batch of keys, and with random text more than one page
		c := claim("r", fmt.Sprintf("i-%03d", i))
		var text strings.Builder
		for range 800 {
			text.WriteString(rand.Text())
		}
		c.Annotations, notes[c.ID], ids = map[string]string{"note": text.String()}, text.String(), append(ids, c.ID)
		tbl.commit(nil, puts(c))
		tbl.commit(nil, puts(&state.InstanceIndex{ID: c.ID, Pool: "p", Request: "r"}))
	}
	listed, machines := must(store.Collect(tbl.Claims(t.Context(), "p"))), must(tbl.LookUpClaims(t.Context(), append(ids, "i-foreign")...))
	if len(listed) != len(ids) || machines["i-foreign"].Claim != nil {
		t.Fatalf("listed %d claims of %d; the foreign one is %v", len(listed), len(ids), machines["i-foreign"].Claim)
	}
	for _, c := range listed {
		if c.Annotations["note"] != notes[c.ID] || machines[c.ID].Claim.Annotations["note"] != notes[c.ID] {
			t.Fatalf("claim %s came back changed", c.ID)
		}
	}
}

func claimsByRequest(t *testing.T, tbl table) {
	tbl.commit(nil, puts(claim("job", "i-1"), claim("job-2", "i-2"), claim("", "i-3"), claim("job", "i-4")))
	request := &state.Request{Identity: state.Identity{Name: "job"}, Pools: []string{"p"}, ClaimCounts: state.ClaimCounts{Machines: 2}}
	if got := must(tbl.CurrentInstanceIDs(t.Context(), request)); !slices.Equal(got, []string{"i-1", "i-4"}) {
		t.Errorf("the request's nodes are %v", got)
	}
}

func dueIndex(t *testing.T, tbl table) {
	soon, later := claim("r", "i-soon"), claim("r", "i-later")
	soon.NextDescribeAt, later.NextDescribeAt = now.Add(1500*time.Millisecond), now.Add(time.Hour)
	tbl.commit(nil, puts(soon, later))
	due := must(tbl.Due(t.Context(), store.DueClaims, now.Add(time.Minute)))
	if len(due) != 1 || due[0].Name != "i-soon" || !due[0].At.Equal(now.Add(2*time.Second)) {
		t.Fatalf("due: %v, want i-soon at the next whole second", due)
	}
	soon.NextDescribeAt = time.Time{}
	tbl.commit(nil, puts(soon))
	if due := must(tbl.Due(t.Context(), store.DueClaims, now.Add(time.Minute))); len(due) != 0 {
		t.Errorf("still due: %v", due)
	}
}

func waiters(t *testing.T, tbl table) {
	entry := func(name, queue string, limits state.Queues, age time.Duration) state.Record {
		return &state.PendingEntry{Request: name, Queue: queue, Limits: limits, Created: now.Add(-age)}
	}
	tbl.commit(nil, puts(
		entry("young", "p", state.Queues{"p"}, 0), entry("shared", "", state.Queues{"q", "p"}, time.Second/2), entry("old", "p", state.Queues{"p"}, time.Second),
		entry("other-pool", "p2", state.Queues{"p2"}, time.Hour), entry("other-reason", "p", state.Queues{}, time.Hour),
	))
	var names []string
	for _, e := range must(tbl.WaitingForLimit(t.Context(), "p", 2)) {
		names = append(names, e.Request)
	}
	if all := must(tbl.AllPending(t.Context())); !slices.Equal(names, []string{"old", "shared"}) || len(all) != 5 {
		t.Errorf("the head of the queue is %v, and %d requests wait", names, len(all))
	}
}

func newerFormat(t *testing.T, tbl table) {
	tbl.commit(nil, puts(&state.Request{Identity: state.Identity{Name: "job"}, Phase: api.Ended}))
	item := must(tbl.db.Scan(t.Context(), &dynamodb.ScanInput{TableName: tbl.name, ConsistentRead: aws.Bool(true)})).Items[0]
	if format := item["format"].(*types.AttributeValueMemberN).Value; format != fmt.Sprint(store.Format) {
		t.Errorf("the item has format %s", format)
	}
	item["format"] = &types.AttributeValueMemberN{Value: fmt.Sprint(store.Format + 1)}
	must(tbl.db.PutItem(t.Context(), &dynamodb.PutItemInput{TableName: tbl.name, Item: item}))
	if _, err := tbl.Requests(t.Context(), "job"); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("reading gave %v, want advice to upgrade", err)
	}
}
