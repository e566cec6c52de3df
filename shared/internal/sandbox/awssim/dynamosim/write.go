package dynamosim

import (
	"net/http"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

const (
	conditionFailed = "The conditional request failed"
	conflicted      = "Transaction is ongoing for the item"
)

type conditional struct {
	TableName           string
	ConditionExpression *string
	placeholders
}

type putInput struct {
	conditional
	Item attributes
}

type keyInput struct {
	conditional
	Key attributes
}

// write is a checked Put, Delete or ConditionCheck.
type write struct {
	table     *table
	key       key
	name      Key
	condition *condition
	next      *entry // nil unless it is a Put
	checkOnly bool
}

func (s *Service) preparePut(in *putInput) (write, error) {
	w, err := s.prepare(in.conditional)
	if err != nil {
		return w, err
	}
	if w.next, err = w.table.entry(in.Item); err != nil {
		return w, err
	}
	return w.of(in.Item), nil
}

func (s *Service) prepareKeyed(in *keyInput) (write, error) {
	w, err := s.prepare(in.conditional)
	if err != nil {
		return w, err
	}
	if err := w.table.items.checkKey(in.Key); err != nil {
		return w, err
	}
	return w.of(in.Key), nil
}

func (s *Service) prepare(in conditional) (w write, err error) {
	if w.condition, err = in.parse(in.ConditionExpression); err != nil {
		return w, err
	}
	w.table, err = s.table(in.TableName)
	return w, err
}

func (w write) of(item attributes) write {
	schema := w.table.Key
	w.key, w.name = schema.key(item), Key{w.table.Name, item[schema.Partition.Name].text(), item[schema.Sort.Name].text()}
	return w
}

func (s *Service) conflicts(w write) bool {
	return w.table.busy[w.key] || s.faults.Conflict != nil && s.faults.Conflict(w.name)
}

// attempt evaluates the write's condition. Its units are due whether or not that holds.
func (w write) attempt() (holds bool, units float64) {
	var current entry
	if e := w.table.items.get(w.key); e != nil {
		current = *e
	}
	size := current.size
	if w.next != nil {
		size = max(size, w.next.size)
	}
	return w.condition.holds(current.item), writeUnits(size)
}

func (s *Service) commit(w write) {
	if w.checkOnly {
		return
	}
	if w.next != nil {
		s.usage.LargestItem = max(s.usage.LargestItem, w.next.size)
	}
	s.usage.WriteUnits += w.table.store(change{time.Now(), w.table.items.get(w.key), w.next})
}

func (s *Service) putItem(_ *http.Request, in *putInput) (struct{}, error) {
	return struct{}{}, s.writeAlone(func() (write, error) { return s.preparePut(in) })
}

func (s *Service) deleteItem(_ *http.Request, in *keyInput) (struct{}, error) {
	return struct{}{}, s.writeAlone(func() (write, error) { return s.prepareKeyed(in) })
}

func (s *Service) writeAlone(prepare func() (write, error)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	w, err := prepare()
	if err != nil {
		return err
	}
	if s.conflicts(w) {
		s.usage.Conflicts++
		return wire.Errorf("TransactionConflictException", conflicted)
	}
	holds, units := w.attempt()
	s.usage.WriteUnits += units
	if !holds {
		return wire.Errorf("ConditionalCheckFailedException", conditionFailed)
	}
	s.commit(w)
	return nil
}
