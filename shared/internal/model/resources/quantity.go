package resources

import (
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/fleetwright/fleetwright/shared/api"
)

// The parser hangs on a huge exponent, so the text is bounded before it gets there.
var quantityText = regexp.MustCompile(`^\+?([0-9]{1,19}(\.[0-9]{0,9})?|\.[0-9]{1,9})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$`)

// maxAmount leaves room to add amounts without overflow.
const maxAmount = 1 << 60

// Parse returns an amount of n in the unit that a Vector uses, rounded up.
func (n Name) Parse(q api.Quantity) (int64, error) {
	if !quantityText.MatchString(string(q)) {
		return 0, fmt.Errorf("%.40q is not a quantity such as 4, 500m or 16Gi", q)
	}
	parsed, err := resource.ParseQuantity(string(q))
	if err != nil {
		return 0, fmt.Errorf("%q is not a quantity: %w", q, err)
	}
	if parsed.Cmp(*resource.NewScaledQuantity(maxAmount, n.scale())) > 0 {
		return 0, fmt.Errorf("%s is too large", q)
	}
	return parsed.ScaledValue(n.scale()), nil
}

func (n Name) scale() resource.Scale {
	switch n {
	case CPU:
		return resource.Milli
	case HourlyPrice:
		return resource.Micro
	default:
		return 0
	}
}

// Format is the inverse of Parse.
func (n Name) Format(amount int64) api.Quantity {
	switch n {
	case CPU:
		if amount%1000 != 0 {
			return api.Quantity(fmt.Sprintf("%dm", amount))
		}
		return api.Quantity(fmt.Sprint(amount / 1000))
	case Memory, Storage:
		return api.Quantity(resource.NewQuantity(amount, resource.BinarySI).String())
	case HourlyPrice:
		return api.Quantity(api.Price(amount).String())
	default:
		return api.Quantity(fmt.Sprint(amount))
	}
}

// Of converts validated amounts. What they leave out is zero.
func Of(amounts api.Resources) Vector { return Vector{}.with(amounts) }

// Limits converts validated limits. What they leave out is Unlimited.
func Limits(limits api.Resources) Vector {
	var v Vector
	for n := range v {
		v[n] = Unlimited
	}
	return v.with(limits)
}

func (v Vector) with(amounts api.Resources) Vector {
	for name, q := range amounts {
		if n, ok := Named(name); ok {
			v[n], _ = n.Parse(q) // the manifest reader has refused what does not parse
		}
	}
	return v
}

// Quantities returns the amounts that are not zero.
func (v Vector) Quantities() api.Resources {
	out := api.Resources{}
	for n := range Count {
		if v[n] != 0 {
			out[n.String()] = n.Format(v[n])
		}
	}
	return out
}

func (v Vector) String() string {
	var parts []string
	for n := range Count {
		if v[n] != 0 {
			parts = append(parts, fmt.Sprintf("%s %s", n, n.Format(v[n])))
		}
	}
	return strings.Join(parts, ", ")
}
