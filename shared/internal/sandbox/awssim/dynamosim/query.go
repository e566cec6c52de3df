package dynamosim

import (
	"net/http"
	"strings"
)

const maxPageBytes = 1 << 20

type scanInput struct {
	TableName, IndexName string
	ConsistentRead       bool
	ExclusiveStartKey    attributes
	Limit                *int
}

type queryInput struct {
	scanInput
	placeholders
	KeyConditionExpression *string
	ScanIndexForward       *bool
}

type page struct {
	Items               []attributes
	Count, ScannedCount int
	LastEvaluatedKey    attributes `json:",omitempty"`
}

func (s *Service) scan(_ *http.Request, in *scanInput) (page, error) {
	return s.page(in, true, func(Schema) (span, error) { return span{to: &entry{key: key{partition: last}}}, nil })
}

func (s *Service) query(_ *http.Request, in *queryInput) (page, error) {
	if in.KeyConditionExpression == nil {
		return page{}, invalid("The KeyConditionExpression parameter must be specified in the request")
	}
	c, err := in.parse(in.KeyConditionExpression)
	if err != nil {
		return page{}, err
	}
	return s.page(&in.scanInput, in.ScanIndexForward == nil || *in.ScanIndexForward, c.span)
}

func (s *Service) page(in *scanInput, forward bool, spanOf func(Schema) (span, error)) (page, error) {
	if in.Limit != nil && *in.Limit < 1 {
		return page{}, invalid("Limit must be greater than or equal to 1")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	t, err := s.table(in.TableName)
	if err != nil {
		return page{}, err
	}
	v, err := t.source(in.IndexName, in.ConsistentRead)
	if err != nil {
		return page{}, err
	}
	within, err := spanOf(v.schema)
	if err != nil {
		return page{}, err
	}
	if start := in.ExclusiveStartKey; start != nil {
		if err := v.checkKey(start); err != nil {
			return page{}, err
		}
		if within, err = within.after(&entry{key: v.schema.key(start), primary: t.Key.key(start)}, forward); err != nil {
			return page{}, err
		}
	}

	out, bytes := page{Items: []attributes{}}, 0
	within.walk(v, forward, func(e *entry) bool {
		out.Items, bytes = append(out.Items, e.item), bytes+e.size
		// Like DynamoDB, a full page does not look ahead, so the next one may be empty.
		if bytes >= maxPageBytes || in.Limit != nil && len(out.Items) == *in.Limit {
			out.LastEvaluatedKey = v.keyOf(e.item)
		}
		return out.LastEvaluatedKey == nil
	})
	out.Count, out.ScannedCount = len(out.Items), len(out.Items)
	s.usage.ReadUnits += readUnits(bytes, in.ConsistentRead)
	return out, nil
}

// span is the entries strictly between two positions. A nil from is the start of the view.
type span struct{ from, to *entry }

// last sorts after every value that a key can have.
var last = strings.Repeat("\xff", maxPartitionKeyBytes+1)

func (s span) contains(e *entry) bool { return (s.from == nil || s.from.before(e)) && e.before(s.to) }

func (s span) after(start *entry, forward bool) (span, error) {
	switch {
	case !s.contains(start):
		return s, invalid("The provided starting key is outside query boundaries based on provided conditions")
	case forward:
		return span{start, s.to}, nil
	}
	return span{s.from, start}, nil
}

func (s span) walk(v *view, forward bool, visit func(*entry) bool) {
	from := s.from
	if from == nil {
		from = &entry{}
	}
	// The tree's ranges include their first bound, which is skipped.
	inside := func(e *entry) bool { return !s.contains(e) || visit(e) }
	if forward {
		v.entries.AscendRange(from, s.to, inside)
	} else {
		v.entries.DescendRange(s.to, from, inside)
	}
}

// span returns the entries that a key condition selects.
func (c *condition) span(schema Schema) (span, error) {
	partition, sort := c, (*condition)(nil)
	if c.op == "AND" {
		partition, sort = c.left, c.right
		if sort.subject.name == schema.Partition.Name {
			partition, sort = sort, partition
		}
	}
	if partition.op != "=" || partition.subject.name != schema.Partition.Name {
		return span{}, invalid("Query condition missed key schema element: %s", schema.Partition.Name)
	}
	if err := schema.check(schema.Partition, partition.first.value); err != nil {
		return span{}, err
	}
	// Every entry has a primary key, so these fall just outside the entries that have the sort key.
	below := func(sort string) *entry { return &entry{key: key{partition.first.value.order(), sort}} }
	above := func(sort string) *entry { return below(sort + "\x00") }
	if sort == nil {
		return span{below(""), below(last)}, nil
	}

	if sort.subject.name == "" || sort.subject.name != schema.Sort.Name {
		return span{}, invalid("Query key condition not supported")
	}
	if err := schema.check(schema.Sort, sort.first.value); err != nil {
		return span{}, err
	}
	switch bound := sort.first.value.order(); sort.op {
	case "=":
		return span{below(bound), above(bound)}, nil
	case "<":
		return span{below(""), below(bound)}, nil
	case "<=":
		return span{below(""), above(bound)}, nil
	case ">":
		return span{above(bound), below(last)}, nil
	case ">=":
		return span{below(bound), below(last)}, nil
	case "begins_with":
		return span{below(bound), below(bound + last)}, nil
	case "BETWEEN":
		return span{below(bound), above(sort.second.value.order())}, schema.check(schema.Sort, sort.second.value)
	}
	return span{}, invalid("Invalid operator used in KeyConditionExpression: %s", sort.op)
}
