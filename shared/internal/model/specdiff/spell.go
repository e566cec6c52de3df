package specdiff

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// speller writes a field's value, or that of a map's entry under key. What it cannot parse stays as written.
type speller func(key string, value any) string

// set spells a list whose order and repeats mean nothing.
func set[T any](spell func(T) string) speller {
	return func(_ string, value any) string {
		var items []string
		for _, item := range value.([]T) {
			items = append(items, spell(item))
		}
		return "[" + strings.Join(distinct(items), ", ") + "]"
	}
}

func distinct(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }

func duration(_ string, value any) string {
	text := fmt.Sprint(value)
	d, err := time.ParseDuration(text)
	if err != nil {
		return text
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

func quantity(key string, value any) string {
	text := fmt.Sprint(value)
	name, ok := resources.Named(key)
	if !ok {
		name = resources.Memory // whole units, as for pid and the eviction signals
	}
	amount, err := name.Parse(api.Quantity(text))
	if err != nil {
		return text
	}
	return string(name.Format(amount))
}

func threshold(key string, value any) string {
	if number, ok := strings.CutSuffix(fmt.Sprint(value), "%"); ok {
		if percent, err := strconv.ParseFloat(number, 64); err == nil {
			return strconv.FormatFloat(percent, 'f', -1, 64) + "%"
		}
	}
	return quantity(key, value)
}

func volumeSize(_ string, value any) string {
	return fmt.Sprintf("%dGi", amifamily.VolumeGiB(value.(api.Quantity)))
}

// rawJSON sorts keys and drops spacing.
func rawJSON(_ string, value any) string {
	raw := value.(json.RawMessage)
	var parsed any
	if err := json.Unmarshal(raw, &parsed); err != nil {
		return string(raw)
	}
	return asJSON(parsed)
}

func asJSON[T any](value T) string {
	text, _ := json.Marshal(value) // the specs' types always encode
	return string(text)
}

func networkInterface(nic api.NetworkInterface) string {
	return fmt.Sprintf("card %d device %d %s", nic.NetworkCardIndex, nic.DeviceIndex, nic.InterfaceType)
}

func taint(t api.Taint) string {
	if t.Value == "" {
		return t.Key + ":" + t.Effect
	}
	return t.Key + "=" + t.Value + ":" + t.Effect
}

// requirementText differs from requirement.Describe in that it never shortens.
func requirementText(r api.Requirement) string {
	text := requirement.Canonical(r.Key) + " " + string(r.Operator)
	if len(r.Values) > 0 {
		text += " (" + strings.Join(distinct(r.Values), ",") + ")"
	}
	if r.MinValues != nil {
		text += fmt.Sprintf(" minValues %d", *r.MinValues)
	}
	return text
}

func budget(b api.Budget) string {
	if b.Nodes == "" {
		b.Nodes = "10%"
	}
	b.Reasons = distinct(b.Reasons)
	b.Schedule = strings.Join(strings.Fields(b.Schedule), " ")
	b.Duration = api.Duration(duration("", b.Duration))
	return asJSON(b)
}
