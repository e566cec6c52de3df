package api

import (
	"fmt"
	"math"
	"strconv"
	"time"
)

// Quantity is an amount in Kubernetes' notation: "4", "500m", "16Gi".
type Quantity string

// Resources maps a resource's name, such as cpu or nvidia.com/gpu, to an amount.
type Resources map[string]Quantity

// Duration is a span such as "90s" or "1h30m". Some fields also take Never.
type Duration string

// Never is the Duration that does not end.
const Never Duration = "Never"

// Value returns the span, or zero when it is unset, Never or malformed.
func (d Duration) Value() time.Duration {
	v, _ := time.ParseDuration(string(d))
	return v
}

// Price is an hourly price in millionths of a dollar. In JSON it is a number of dollars.
type Price int64

// Dollar is one dollar an hour.
const Dollar Price = 1_000_000

// ParsePrice reads a number of dollars, to the nearest millionth.
func ParsePrice(dollars string) (Price, error) {
	f, err := strconv.ParseFloat(dollars, 64)
	if err != nil || !(f >= 0 && f <= 1e9) {
		return 0, fmt.Errorf("%q is not a number of dollars between 0 and 1e9", dollars)
	}
	return Price(math.Round(f * float64(Dollar))), nil
}

// Dollars returns the price in dollars an hour.
func (p Price) Dollars() float64 { return float64(p) / float64(Dollar) }

// String returns the dollars with no currency sign and no trailing zeros.
func (p Price) String() string { return strconv.FormatFloat(p.Dollars(), 'f', -1, 64) }

// MarshalJSON writes dollars.
func (p Price) MarshalJSON() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalJSON reads dollars.
func (p *Price) UnmarshalJSON(data []byte) (err error) {
	if string(data) != "null" {
		*p, err = ParsePrice(string(data))
	}
	return err
}

// Operator relates a label to a requirement's values.
type Operator string

// The operators. The four comparisons take one integer.
const (
	In           Operator = "In"
	NotIn        Operator = "NotIn"
	Exists       Operator = "Exists"
	DoesNotExist Operator = "DoesNotExist"
	Gt           Operator = "Gt"
	Lt           Operator = "Lt"
	Gte          Operator = "Gte"
	Lte          Operator = "Lte"
)

// Requirement constrains one label of a machine.
type Requirement struct {
	Key      string   `json:"key"`
	Operator Operator `json:"operator"`
	Values   []string `json:"values,omitempty"`
	// MinValues is how many distinct values the candidates of a launch must offer.
	MinValues *int `json:"minValues,omitempty"`
}
