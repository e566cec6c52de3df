// Package dynamosim simulates the part of DynamoDB that Fleetwright uses.
//
// Whatever lags is brought up to date when a table is next used, so the service needs no ticks.
package dynamosim

import (
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

// Protocol is DynamoDB's wire format.
var Protocol = wire.Protocol{Target: "DynamoDB_20120810", Version: "1.0", Invalid: "ValidationException", Checksum: true}

// Service is one region's DynamoDB.
type Service struct {
	region, account string
	actions         map[string]wire.Action

	mu     sync.Mutex
	tables map[string]*table
	tokens tokens
	faults Faults
	random *rand.Rand
	usage  Usage
}

// Faults are the ways in which DynamoDB may be unhelpful. The zero value has none.
type Faults struct {
	// IndexLag is how far indexes run behind their table.
	IndexLag time.Duration
	// ReadLag is how far behind a read of a table is, unless it is consistent.
	ReadLag time.Duration
	// TTLLag is how long an expired item stays. Zero is DefaultTTLLag.
	TTLLag time.Duration
	// Overlap is how long a transaction holds its items. Other writes to them conflict meanwhile.
	Overlap time.Duration
	// BetweenWrites, if set, is called between one item of a transaction and the next, and may call the service.
	// Readers then see the transaction half done, as they can in DynamoDB, where only TransactGetItems is isolated from it.
	BetweenWrites func()
	// Conflict is asked about each item of a write, and true makes it conflict with
	// some other transaction. It must not call the service.
	Conflict func(Key) bool
	// UnprocessedRate is the chance that BatchGetItem leaves a key, other than its first, for later.
	UnprocessedRate float64
	// Seed decides which keys are left, and in which order a transaction's items turn visible.
	Seed uint64
}

// DefaultTTLLag is long because DynamoDB promises no better than a few days.
const DefaultTTLLag = 48 * time.Hour

// Key names an item.
type Key struct{ Table, Partition, Sort string }

// Usage is what has been asked of the service so far.
type Usage struct {
	// ReadUnits and WriteUnits are request units as billed, those of indexes included.
	ReadUnits, WriteUnits float64
	// LargestItem is the size in bytes of the largest item ever stored.
	LargestItem int
	// Conflicts counts the writes refused because of another transaction.
	Conflicts int
}

// New returns a service with no tables.
func New(region, account string) *Service {
	s := &Service{region: region, account: account, tables: map[string]*table{}, tokens: tokens{byName: map[string]*tokenUse{}}}
	s.actions = map[string]wire.Action{
		"CreateTable":        wire.Handle(s.createTable),
		"DescribeTable":      wire.Handle(s.describeTable),
		"GetItem":            wire.Handle(s.getItem),
		"BatchGetItem":       wire.Handle(s.batchGetItem),
		"Query":              wire.Handle(s.query),
		"Scan":               wire.Handle(s.scan),
		"PutItem":            wire.Handle(s.putItem),
		"DeleteItem":         wire.Handle(s.deleteItem),
		"TransactWriteItems": wire.Handle(s.transactWriteItems),
	}
	return s
}

func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) { Protocol.Serve(w, r, s.actions) }

// SetFaults replaces the faults in force.
func (s *Service) SetFaults(f Faults) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.tables {
		s.catchUp(t) // what was visible under the old lags stays visible
	}
	s.faults, s.random = f, rand.New(rand.NewPCG(f.Seed, 0))
}

// Usage returns the totals since the service was made.
func (s *Service) Usage() Usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.usage
}

// table returns a table as it is now.
func (s *Service) table(name string) (*table, error) {
	t := s.tables[name]
	if t == nil {
		return nil, wire.Errorf("ResourceNotFoundException", "Requested resource not found: Table: %s not found", name)
	}
	s.catchUp(t)
	return t, nil
}

func (s *Service) catchUp(t *table) {
	now, ttlLag := time.Now(), s.faults.TTLLag
	if ttlLag == 0 {
		ttlLag = DefaultTTLLag
	}
	t.expire(now.Add(-ttlLag), now)
	for _, index := range t.indexes {
		index.catchUp(now.Add(-s.faults.IndexLag))
	}
	switch {
	case s.faults.ReadLag == 0:
		t.replica = nil
	case t.replica == nil:
		t.replica = &view{schema: t.Key, keys: t.items.keys, entries: t.items.entries.Clone()}
	default:
		t.replica.catchUp(now.Add(-s.faults.ReadLag))
	}
}

func invalid(format string, args ...any) error {
	return wire.Errorf(Protocol.Invalid, format, args...)
}
