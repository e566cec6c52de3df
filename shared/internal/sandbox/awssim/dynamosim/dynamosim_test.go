package dynamosim_test

import (
	"encoding/json"
	"fmt"
	"math/big"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/dynamosim"
)

type db struct {
	testing.TB
	*dynamosim.Service
}

type reply struct {
	Error               string `json:"__type"`
	Message             string
	Item                map[string]map[string]string
	Items               []map[string]map[string]string
	LastEvaluatedKey    json.RawMessage
	Responses           map[string][]json.RawMessage
	UnprocessedKeys     map[string]struct{ Keys []json.RawMessage }
	CancellationReasons []struct{ Code string }
}

func open(t testing.TB) db {
	d := db{t, dynamosim.New("us-east-1", "1")}
	text := func(name string) dynamosim.Attribute { return dynamosim.Attribute{Name: name, Type: "S"} }
	err := d.CreateTable(dynamosim.Table{
		Name: "things", TTL: "ttl", Key: dynamosim.Schema{Partition: text("pk"), Sort: text("sk")},
		Indexes: []dynamosim.Index{{Name: "byN", Key: dynamosim.Schema{Partition: text("pk"), Sort: dynamosim.Attribute{Name: "n", Type: "N"}}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// call sends the members of a request, in which ' stands for ".
func (d db) call(action, format string, args ...any) (r reply) {
	d.Helper()
	body := "{" + strings.ReplaceAll(fmt.Sprintf(format, args...), "'", `"`) + "}"
	request, w := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("X-Amz-Target", "DynamoDB_20120810."+action)
	d.ServeHTTP(w, request)
	if err := json.Unmarshal(w.Body.Bytes(), &r); err != nil {
		d.Fatal(err)
	}
	return r
}

const table = "'TableName':'things',"

func key(sk string) string { return "'pk':{'S':'p'},'sk':{'S':'" + sk + "'}" }

func padding(bytes int) string { return ",'x':{'S':'" + strings.Repeat("x", bytes) + "'}" }

func (d db) put(sk, more string) {
	d.Helper()
	want(d, "error of put", d.call("PutItem", table+"'Item':{%s%s}", key(sk), more).Message, "")
}

func (d db) has(sk string, consistent bool) bool {
	return d.call("GetItem", table+"'Key':{%s},'ConsistentRead':%t", key(sk), consistent).Item != nil
}

// query follows every page, and returns one attribute of each item.
func (d db) query(attribute, condition, values, more string) (got []string, pages int) {
	d.Helper()
	for start := "null"; start != ""; pages++ {
		r := d.call("Query", table+"'KeyConditionExpression':'pk = :p %s','ExpressionAttributeValues':{':p':{'S':'p'}%s},'ExclusiveStartKey':%s%s", condition, values, start, more)
		want(d, "error of query", r.Message, "")
		for _, item := range r.Items {
			got = append(got, item[attribute]["S"]+item[attribute]["N"])
		}
		start = string(r.LastEvaluatedKey)
	}
	return got, pages
}

func (d db) indexed() []string {
	got, _ := d.query("n", "", "", ",'IndexName':'byN','Limit':7")
	return got
}

func want[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func puts(n int, more string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = "{'Put':{" + table + "'Item':{" + key(fmt.Sprint(i)) + more + "}}}"
	}
	return "'TransactItems':[" + strings.Join(items, ",") + "]"
}

func TestRefusals(t *testing.T) {
	item := table + "'Item':{" + key("a")
	guarded := item + "},'ConditionExpression':"
	for name, c := range map[string]struct{ action, request, message string }{
		"unknown action":         {"UpdateItem", "", "not simulated"},
		"unknown parameter":      {"Scan", table + "'FilterExpression':'a = b'", "FilterExpression"},
		"unknown type":           {"PutItem", item + ",'b':{'BOOL':true}}", "BOOL"},
		"unknown table":          {"Scan", "'TableName':'other'", "not found"},
		"item past 400 KB":       {"PutItem", item + padding(400<<10-6) + "}", "Item size"},
		"empty key":              {"PutItem", table + "'Item':{" + key("") + "}", "empty"},
		"long sort key":          {"PutItem", table + "'Item':{" + key(strings.Repeat("k", 1025)) + "}", "1024"},
		"index key's type":       {"PutItem", item + ",'n':{'S':'1'}}", "Type mismatch"},
		"not a number":           {"PutItem", item + ",'n':{'N':'1x'}}", "numeric"},
		"key with more":          {"GetItem", table + "'Key':{" + key("a") + padding(1) + "}", "schema"},
		"reserved word":          {"PutItem", guarded + "'attribute_exists(ttl)'", "reserved"},
		"missing name":           {"PutItem", guarded + "'attribute_exists(#a)'", "not defined"},
		"missing value":          {"PutItem", guarded + "'a = :a'", "not defined"},
		"unused value":           {"PutItem", guarded + "'a = b','ExpressionAttributeValues':{':a':{'N':'1'}}", "unused"},
		"unused name":            {"PutItem", guarded + "'a = b','ExpressionAttributeNames':{'#a':'a'}", "unused"},
		"trailing text":          {"PutItem", guarded + "'a = b c'", "Syntax"},
		"empty expression":       {"PutItem", guarded + "''", "Syntax"},
		"doubled parentheses":    {"PutItem", guarded + "'((a = b))'", "redundant"},
		"consistent index":       {"Scan", table + "'IndexName':'byN','ConsistentRead':true", "Consistent"},
		"query of no partition":  {"Query", table + "'KeyConditionExpression':'sk = :a','ExpressionAttributeValues':{':a':{'S':'1'}}", "missed key"},
		"query with OR":          {"Query", table + "'KeyConditionExpression':'pk = :a OR sk = :a','ExpressionAttributeValues':{':a':{'S':'1'}}", "missed key"},
		"one key twice":          {"BatchGetItem", "'RequestItems':{'things':{'Keys':[{" + key("a") + "},{" + key("a") + "}]}}", "duplicates"},
		"101 writes":             {"TransactWriteItems", puts(101, ""), "1 to 100"},
		"transaction past 4 MB":  {"TransactWriteItems", puts(11, padding(390<<10)), "4 MB"},
		"two writes to one item": {"TransactWriteItems", "'TransactItems':[{'Put':{" + item + "}}},{'Delete':{" + table + "'Key':{" + key("a") + "}}}]", "one item"},
	} {
		t.Run(name, func(t *testing.T) {
			if r := open(t).call(c.action, "%s", c.request); r.Error == "" || !strings.Contains(r.Message, c.message) {
				t.Errorf("got %s %q, want a refusal that says %q", r.Error, r.Message, c.message)
			}
		})
	}
}

func TestConditions(t *testing.T) {
	for condition, holds := range map[string]bool{
		"n = :v": false, "n <> :v": true, "n < :v": true, "n >= :v": false,
		"absent < :v": false, "absent <> :v": true, "sk < :v": false,
		"attribute_not_exists(pk) or n <= :v":             true,
		"n < :v OR n > :v AND attribute_exists(absent)":   true,
		"(n < :v OR n > :v) AND attribute_exists(absent)": false,
	} {
		d := open(t)
		d.put("a", ",'n':{'N':'9'}")
		r := d.call("DeleteItem", table+"'Key':{%s},'ConditionExpression':'%s','ExpressionAttributeValues':{':v':{'N':'10'}}", key("a"), condition)
		want(t, condition+" refused", r.Error == "ConditionalCheckFailedException", !holds)
		want(t, condition+" kept the item", d.has("a", true), !holds)
	}
}

func TestQueriesSelectTheirRangeInBothDirections(t *testing.T) {
	d := open(t)
	for _, sk := range []string{"c", "a", "ba", "b", "bb"} {
		d.put(sk, "")
	}
	d.call("PutItem", table+"'Item':{'pk':{'S':'pp'},'sk':{'S':'b'}}")
	for condition, keys := range map[string]string{
		"sk = :b": "b", "sk < :b": "a", "sk <= :b": "a b", "sk > :b": "ba bb c", "sk >= :b": "b ba bb c",
		"begins_with(sk, :b)": "b ba bb", "sk BETWEEN :b AND :p": "b ba bb c",
	} {
		for _, forward := range []bool{true, false} {
			got, _ := d.query("sk", "AND "+condition, ",':b':{'S':'b'}", fmt.Sprintf(",'Limit':2,'ScanIndexForward':%t", forward))
			if !forward {
				slices.Reverse(got)
			}
			want(t, condition, got, strings.Fields(keys))
		}
	}
	want(t, "items scanned", len(d.call("Scan", "'TableName':'things'").Items), 6)
}

func TestPagesEndAtAMegabyte(t *testing.T) {
	d := open(t)
	for i := range 7 {
		d.put(fmt.Sprint(i), padding(400<<10-7))
	}
	got, pages := d.query("sk", "", "", "")
	want(t, "items, pages and largest item", []int{len(got), pages, d.Usage().LargestItem}, []int{7, 3, 400 << 10})
}

func TestNumbersSortByValue(t *testing.T) {
	d, random := open(t), rand.New(rand.NewPCG(1, 2))
	rational := func(text string) *big.Rat { r, _ := new(big.Rat).SetString(text); return r }
	var numbers []*big.Rat
	for i := range 300 {
		text := fmt.Sprintf("%d.%de%d", random.IntN(41)-20, random.IntN(12), random.IntN(7)-3)
		numbers = append(numbers, rational(text))
		d.put(fmt.Sprint(i), ",'n':{'N':'"+text+"'}")
	}
	slices.SortFunc(numbers, (*big.Rat).Cmp)
	got := d.indexed()
	if !slices.EqualFunc(got, numbers, func(text string, n *big.Rat) bool { return rational(text).Cmp(n) == 0 }) {
		t.Errorf("out of order, or changed: %v", got)
	}
}

func TestIndexesAndPlainReadsLag(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := open(t)
		d.put("a", ",'n':{'N':'1'}")
		d.SetFaults(dynamosim.Faults{IndexLag: 2 * time.Second, ReadLag: time.Second})
		d.put("a", ",'n':{'N':'2'}")
		d.put("b", "")
		want(t, "consistent and plain reads", []bool{d.has("b", true), d.has("b", false)}, []bool{true, false})
		time.Sleep(time.Second)
		want(t, "plain read", d.has("b", false), true)
		want(t, "stale index", d.indexed(), []string{"1"})
		time.Sleep(time.Second)
		want(t, "index", d.indexed(), []string{"2"})
	})
}

func TestExpiredItemsStayForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := open(t)
		expiring := fmt.Sprintf(",'n':{'N':'1'},'ttl':{'N':'%d'}", time.Now().Unix())
		d.put("a", expiring)
		d.put("renewed", expiring)
		d.put("renewed", "")
		d.put("ancient", ",'ttl':{'N':'0'}")
		time.Sleep(dynamosim.DefaultTTLLag - time.Second)
		want(t, "expired item", d.has("a", true), true)
		time.Sleep(time.Second)
		want(t, "items left", []bool{d.has("a", true), d.has("renewed", true), d.has("ancient", true)}, []bool{false, true, true})
		want(t, "index", d.indexed(), nil)
	})
}

func TestTransactionsAreAllOrNothing(t *testing.T) {
	d := open(t)
	r := d.call("TransactWriteItems", "'TransactItems':[{'Put':{%s'Item':{%s}}},{'ConditionCheck':{%[1]s'Key':{%[3]s},'ConditionExpression':'attribute_exists(pk)'}}]", table, key("a"), key("b"))
	want(t, "reasons", fmt.Sprint(r.CancellationReasons), "[{None} {ConditionalCheckFailed}]")
	want(t, "item written", d.has("a", true), false)

	d.SetFaults(dynamosim.Faults{Conflict: func(k dynamosim.Key) bool { return k.Sort == "1" }})
	want(t, "reasons", fmt.Sprint(d.call("TransactWriteItems", "%s", puts(2, "")).CancellationReasons), "[{None} {TransactionConflict}]")
}

func TestOverlappingTransactionsConflictAndTokensReplay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := open(t)
		d.SetFaults(dynamosim.Faults{Overlap: time.Second})
		transact := func(token string, n int) string {
			return d.call("TransactWriteItems", "%s,'ClientRequestToken':'%s'", puts(n, ""), token).Error
		}
		go transact("first", 1)
		synctest.Wait()
		want(t, "rival", transact("second", 2), "TransactionCanceledException")
		want(t, "early replay", transact("first", 1), "TransactionInProgressException")
		want(t, "plain write", d.call("DeleteItem", table+"'Key':{%s}", key("0")).Error, "TransactionConflictException")
		want(t, "visible early", d.has("0", true), false)

		time.Sleep(2 * time.Second)
		want(t, "visible", d.has("0", true), true)
		d.call("DeleteItem", table+"'Key':{%s}", key("0"))
		want(t, "replay", transact("first", 1), "")
		want(t, "replay wrote", d.has("0", true), false)
		want(t, "changed replay", transact("first", 2), "IdempotentParameterMismatchException")
		time.Sleep(10 * time.Minute)
		want(t, "expired token", transact("first", 2), "")
	})
}

func TestATransactionTurnsVisibleOneItemAtATime(t *testing.T) {
	first := map[string]bool{}
	for seed := range uint64(8) {
		d := open(t)
		d.SetFaults(dynamosim.Faults{Seed: seed, BetweenWrites: func() {
			visible, _ := d.query("sk", "", "", ",'ConsistentRead':true")
			want(t, "visible midway", len(visible), 1)
			first[visible[0]] = true
			other := map[string]string{"0": "1", "1": "0"}[visible[0]]
			want(t, "a write to the other", d.call("DeleteItem", table+"'Key':{%s}", key(other)).Error, "TransactionConflictException")
		}})
		want(t, "error", d.call("TransactWriteItems", "%s", puts(2, "")).Error, "")
		want(t, "visible at the answer", d.has("0", true) && d.has("1", true), true)
	}
	want(t, "items that came first", len(first), 2)
}

func TestBatchLeavesKeysButMakesProgress(t *testing.T) {
	d := open(t)
	d.put("a", "")
	d.SetFaults(dynamosim.Faults{UnprocessedRate: 1})
	r := d.call("BatchGetItem", "'RequestItems':{'things':{'Keys':[{%s},{%s},{%s}]}}", key("a"), key("b"), key("c"))
	want(t, "read and left", []int{len(r.Responses["things"]), len(r.UnprocessedKeys["things"].Keys)}, []int{1, 2})
}

func TestUnitsAreCountedAsBilled(t *testing.T) {
	d := open(t)
	d.put("0", ",'n':{'N':'1'}"+padding(5000))                    // 5, and 1 for the index
	d.has("0", true)                                              // 2
	d.has("absent", false)                                        // 0.5
	d.call("TransactWriteItems", "%s", puts(1, ",'n':{'N':'2'}")) // twice the larger item, and 2 to move it in the index
	want(t, "units", []float64{d.Usage().ReadUnits, d.Usage().WriteUnits}, []float64{2.5, 18})
}

func BenchmarkPutAndQueryAmong100000(b *testing.B) {
	d := open(b)
	for i := range 100_000 {
		d.call("PutItem", table+"'Item':{%s,'n':{'N':'%d'}}", key(fmt.Sprint(i)), i)
	}
	for b.Loop() {
		d.put("54321", ",'n':{'N':'1'}")
		d.query("sk", "AND begins_with(sk, :b)", ",':b':{'S':'5432'}", "")
	}
}
