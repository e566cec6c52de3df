package dynamosim

import (
	"maps"
	"net/http"
	"slices"
)

const (
	maxBatchKeys  = 100
	maxBatchBytes = 16 << 20
)

type getInput struct {
	TableName      string
	Key            attributes
	ConsistentRead bool
}

type getOutput struct {
	Item attributes `json:",omitempty"`
}

func (s *Service) getItem(_ *http.Request, in *getInput) (out getOutput, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t, err := s.table(in.TableName)
	if err != nil {
		return out, err
	}
	if err := t.items.checkKey(in.Key); err != nil {
		return out, err
	}
	out.Item = s.read(t, in.Key, in.ConsistentRead)
	return out, nil
}

func (s *Service) read(t *table, k attributes, consistent bool) (item attributes) {
	if e := t.reader(consistent).get(t.Key.key(k)); e != nil {
		item = e.item
	}
	s.usage.ReadUnits += readUnits(item.size(), consistent)
	return item
}

type batchKeys struct {
	Keys           []attributes
	ConsistentRead bool
}

type batchGetInput struct{ RequestItems map[string]batchKeys }

type batchGetOutput struct {
	Responses       map[string][]attributes
	UnprocessedKeys map[string]batchKeys
}

func (s *Service) batchGetItem(_ *http.Request, in *batchGetInput) (out batchGetOutput, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	names := slices.Sorted(maps.Keys(in.RequestItems))
	total := 0
	for _, name := range names {
		if err := s.checkBatch(name, in.RequestItems[name].Keys); err != nil {
			return out, err
		}
		total += len(in.RequestItems[name].Keys)
	}
	if total == 0 || total > maxBatchKeys {
		return out, invalid("BatchGetItem takes 1 to %d keys, not %d", maxBatchKeys, total)
	}

	out = batchGetOutput{map[string][]attributes{}, map[string]batchKeys{}}
	processed, bytes := 0, 0
	for _, name := range names {
		asked := in.RequestItems[name]
		items, left := []attributes{}, batchKeys{ConsistentRead: asked.ConsistentRead}
		for _, k := range asked.Keys {
			if bytes+maxItemBytes > maxBatchBytes || processed > 0 && s.unlucky() {
				left.Keys = append(left.Keys, k)
				continue
			}
			processed++
			if item := s.read(s.tables[name], k, asked.ConsistentRead); item != nil {
				items, bytes = append(items, item), bytes+item.size()
			}
		}
		slices.Reverse(items) // DynamoDB promises no order, so a caller must not get the one it expects
		out.Responses[name] = items
		if len(left.Keys) > 0 {
			out.UnprocessedKeys[name] = left
		}
	}
	return out, nil
}

func (s *Service) unlucky() bool {
	return s.faults.UnprocessedRate > 0 && s.random.Float64() < s.faults.UnprocessedRate
}

func (s *Service) checkBatch(tableName string, keys []attributes) error {
	t, err := s.table(tableName)
	if err != nil {
		return err
	}
	seen := make(map[key]bool, len(keys))
	for _, k := range keys {
		if err := t.items.checkKey(k); err != nil {
			return err
		}
		seen[t.Key.key(k)] = true
	}
	if len(keys) == 0 || len(seen) < len(keys) {
		return invalid("Provided list of item keys is empty or contains duplicates")
	}
	return nil
}
