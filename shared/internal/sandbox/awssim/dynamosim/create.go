package dynamosim

import (
	"net/http"
	"regexp"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

var validName = regexp.MustCompile(`^[\w.-]{3,255}$`)

// CreateTable adds a table, which is active at once.
func (s *Service) CreateTable(spec Table) error {
	for _, part := range append([]Index{{spec.Name, spec.Key}}, spec.Indexes...) {
		if !validName.MatchString(part.Name) {
			return invalid("Name %q must be 3 to 255 letters, digits, '_', '-' and '.'", part.Name)
		}
		for _, a := range part.Key.attributes() {
			if a.Name == "" || !slices.Contains([]string{"S", "N", "B"}, a.Type) {
				return invalid("Key attribute %q of %s is not defined as S, N or B", a.Name, part.Name)
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tables[spec.Name] != nil {
		return wire.Errorf("ResourceInUseException", "Table already exists: %s", spec.Name)
	}
	s.tables[spec.Name] = newTable(spec)
	return nil
}

type keyElement struct{ AttributeName, KeyType string }

type indexDefinition struct {
	IndexName  string
	KeySchema  []keyElement
	Projection struct{ ProjectionType string }
}

type tableDefinition struct {
	TableName              string
	AttributeDefinitions   []Attribute
	KeySchema              []keyElement
	GlobalSecondaryIndexes []indexDefinition `json:",omitempty"`
}

type tableDescription struct {
	tableDefinition
	TableArn, TableStatus string
	CreationDateTime      int64
	ItemCount             int
}

type createTableInput struct {
	tableDefinition
	BillingMode string
}

func (s *Service) createTable(r *http.Request, in *createTableInput) (out struct{ TableDescription tableDescription }, err error) {
	spec, err := in.table()
	if err != nil {
		return out, err
	}
	if err := s.CreateTable(spec); err != nil {
		return out, err
	}
	described, err := s.describeTable(r, &struct{ TableName string }{in.TableName})
	out.TableDescription = described.Table
	return out, err
}

func (in *createTableInput) table() (spec Table, err error) {
	if in.BillingMode != "PAY_PER_REQUEST" {
		return spec, invalid("Only BillingMode PAY_PER_REQUEST is simulated")
	}
	spec.Name = in.TableName
	if spec.Key, err = in.schema(in.KeySchema); err != nil {
		return spec, err
	}
	for _, index := range in.GlobalSecondaryIndexes {
		if index.Projection.ProjectionType != "KEYS_ONLY" {
			return spec, invalid("Only ProjectionType KEYS_ONLY is simulated")
		}
		schema, err := in.schema(index.KeySchema)
		if err != nil {
			return spec, err
		}
		spec.Indexes = append(spec.Indexes, Index{index.IndexName, schema})
	}
	if len(spec.definition().AttributeDefinitions) != len(in.AttributeDefinitions) {
		return spec, invalid("Number of attributes in KeySchema does not exactly match number of attributes defined in AttributeDefinitions")
	}
	return spec, nil
}

var keyTypes = [2]string{"HASH", "RANGE"}

func (d tableDefinition) schema(elements []keyElement) (Schema, error) {
	var key [2]Attribute
	for i, e := range elements {
		defined := slices.IndexFunc(d.AttributeDefinitions, func(a Attribute) bool { return a.Name == e.AttributeName })
		if i >= len(key) || e.KeyType != keyTypes[i] || defined < 0 {
			return Schema{}, invalid("A KeySchema is a HASH key and an optional RANGE key, both in AttributeDefinitions")
		}
		key[i] = d.AttributeDefinitions[defined]
	}
	return Schema{key[0], key[1]}, nil
}

func (t Table) definition() tableDefinition {
	d := tableDefinition{TableName: t.Name}
	define := func(s Schema) (elements []keyElement) {
		for i, a := range s.attributes() {
			elements = append(elements, keyElement{a.Name, keyTypes[i]})
			if !slices.Contains(d.AttributeDefinitions, a) {
				d.AttributeDefinitions = append(d.AttributeDefinitions, a)
			}
		}
		return elements
	}
	d.KeySchema = define(t.Key)
	for _, index := range t.Indexes {
		defined := indexDefinition{IndexName: index.Name, KeySchema: define(index.Key)}
		defined.Projection.ProjectionType = "KEYS_ONLY"
		d.GlobalSecondaryIndexes = append(d.GlobalSecondaryIndexes, defined)
	}
	return d
}

func (s *Service) describeTable(_ *http.Request, in *struct{ TableName string }) (out struct{ Table tableDescription }, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t, err := s.table(in.TableName)
	if err != nil {
		return out, err
	}
	out.Table = tableDescription{
		tableDefinition: t.definition(), TableStatus: "ACTIVE", CreationDateTime: t.created.Unix(), ItemCount: t.items.entries.Len(),
		TableArn: "arn:aws:dynamodb:" + s.region + ":" + s.account + ":table/" + t.Name,
	}
	return out, nil
}
