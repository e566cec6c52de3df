package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

var freeze = flag.Bool("freeze", false, "write the sample of the current format, if it has none")

// frozen is one item as a release stored it.
type frozen struct {
	Type, Partition, Sort string
	Doc                   json.RawMessage
}

func allRecords() map[string]state.Record {
	all := map[string]state.Record{}
	for _, r := range []state.Record{
		&state.Class{}, &state.Pool{}, &state.Usage{}, &state.UnavailableOfferings{}, &state.CatalogPointer{}, &state.LaunchFreeze{}, &state.Heartbeat{},
		&state.Request{}, &state.NodeClaim{}, &state.InstanceIndex{}, &state.Launch{}, &state.PendingEntry{}, &state.Revision{}, &state.EventBatch{},
		&state.OutboxEntry{}, &state.CatalogChunk{}, &state.PoolDirectory{}, &state.InstanceList{}, &state.Rejection{},
		&state.LedgerEntry{}, &state.LedgerRevision{}, &state.CostTotal{}, &state.Quota{},
		&state.ClusterStatus{}, &state.Move{}, &state.PodReport{}, &state.SavingsReport{},
		&state.Profile{}, &state.Job{}, &state.RunnerSet{}, &state.GitHubBudget{}, &state.GitHubSync{}, &state.GitHubPoll{},
		&state.GitHubContact{}, &state.JobCosts{}, &state.UnservedJobs{}, &state.Pricing{}, &state.Overlay{}, &state.OverlayIndex{}, &state.Takeover{},
		&state.Buffers{},
	} {
		all[fmt.Sprintf("%T", r)] = r
	}
	return all
}

// renamed holds today's Go names of the types that the sample of format 1 names. They are not stored.
var renamed = map[string]string{
	"*state.Claim": "*state.NodeClaim", "*state.Gate": "*state.LaunchFreeze", "*state.Journal": "*state.EventBatch",
	"*state.Locator": "*state.InstanceIndex", "*state.Shortages": "*state.UnavailableOfferings",
	"*state.Unsent": "*state.OutboxEntry", "*state.Waiter": "*state.PendingEntry",
}

// migrated holds the fields that format 3 keeps elsewhere, or derives again. TestMigrations has what becomes of them.
var migrated = []string{
	"Claim.replaces", "Launch.shares[0].replaces", "NodeClaim.impaired", "Usage.static", "ClusterStatus.statusChecked", "Request.launch",
	"Move.draining", "Move.undone", "Move.inVain", "next[0].draining", "next[0].undone", "next[0].inVain",
}

// TestEveryReleasedFormatOpensWhole fails when a stored field or key is renamed, retyped or dropped.
// The samples are never edited: such a change needs a new Format, and a case in migrate.
func TestEveryReleasedFormatOpensWhole(t *testing.T) {
	for format := 1; format <= Format; format++ {
		file := fmt.Sprintf("testdata/format%d.jsonl", format)
		if _, err := os.Stat(file); err != nil && *freeze && format == Format {
			writeSample(t, file)
		}
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(text)) {
			var was frozen
			if err := json.Unmarshal([]byte(line), &was); err != nil {
				t.Fatal(err)
			}
			r := allRecords()[cmp.Or(renamed[was.Type], was.Type)]
			if err := decode(item{formatAttribute: number(int64(format)), plainAttribute: &types.AttributeValueMemberS{Value: string(was.Doc)}}, r); err != nil {
				t.Fatalf("%s: %v", was.Type, err)
			}
			if k := locationOf(r).key; k != (key{was.Partition, was.Sort}) {
				t.Errorf("%s is now looked for at %v", was.Type, k)
			}
			if path := lost(generic(t, was.Doc), generic(t, r), was.Type); path != "" {
				t.Errorf("format %d: %s does not survive", format, path)
			}
		}
	}
}

// A record that is missing from the sample could change its stored form unnoticed.
func TestEveryRecordThatHasAKeyIsInTheSample(t *testing.T) {
	source, err := os.ReadFile("keys.go")
	if err != nil {
		t.Fatal(err)
	}
	sample, err := os.ReadFile(fmt.Sprintf("testdata/format%d.jsonl", Format))
	if err != nil {
		t.Fatal(err)
	}
	if keyed, sampled := bytes.Count(source, []byte("case *state.")), bytes.Count(sample, []byte("\n")); keyed != sampled {
		t.Errorf("%d records have keys, and the sample has %d: add the others to allRecords", keyed, sampled)
	}
}

func generic(t *testing.T, v any) (tree any) {
	text, err := json.Marshal(v)
	if err == nil {
		err = json.Unmarshal(text, &tree)
	}
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

// lost returns the path of a value that was stored and is not now. New fields are fine.
func lost(was, is any, path string) string {
	switch was := was.(type) {
	case map[string]any:
		object, _ := is.(map[string]any)
		for name, v := range was {
			isMigrated := slices.ContainsFunc(migrated, func(suffix string) bool { return strings.HasSuffix(path+"."+name, suffix) })
			if p := lost(v, object[name], path+"."+name); p != "" && !isMigrated {
				return p
			}
		}
	case []any:
		list, _ := is.([]any)
		if len(list) != len(was) {
			return path
		}
		return lost(was[0], list[0], path+"[0]")
	default:
		if was != is {
			return path
		}
	}
	return ""
}

func writeSample(t *testing.T, file string) {
	var lines []byte
	for _, name := range slices.Sorted(maps.Keys(allRecords())) {
		r := allRecords()[name]
		populate(reflect.ValueOf(r).Elem(), "")
		doc, _ := json.Marshal(r)
		line, _ := json.Marshal(frozen{name, locationOf(r).partition, locationOf(r).sort, doc})
		lines = append(append(lines, line...), '\n')
	}
	if err := os.WriteFile(file, lines, 0o644); err != nil {
		t.Fatal(err)
	}
}

// populate gives every field a value, so that none is left out of the JSON.
func populate(v reflect.Value, name string) {
	switch v.Interface().(type) {
	case time.Time:
		v.Set(reflect.ValueOf(time.Date(2026, 12, 1, 12, 0, 0, 1, time.UTC)))
		return
	case json.RawMessage:
		v.SetBytes([]byte(`{"any":1}`))
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				populate(value, field.Name)
			}
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		populate(v.Elem(), name)
	case reflect.Map:
		k, element := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		populate(k, "key")
		populate(element, name)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(k, element)
	case reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		}
		for i := range v.Len() {
			populate(v.Index(i), name)
		}
	case reflect.String:
		v.SetString(name)
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Float64:
		v.SetFloat(0.5)
	case reflect.Uint64:
		v.SetUint(7)
	default:
		v.SetInt(7)
	}
}
