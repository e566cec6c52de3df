package manifest

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

var byteUnit = regexp.MustCompile(`(?i)^([0-9.]{1,12}) ?([kmgt])i?b?$`)

// amount parses a quantity, or refuses it.
func amount(at strict.Field, name resources.Name, q api.Quantity) (int64, bool) {
	n, err := name.Parse(q)
	if err == nil {
		return n, true
	}
	fix := "write a number that is not negative, with or without a unit"
	if m := byteUnit.FindStringSubmatch(string(q)); m != nil && inBytes(name) {
		fix = "did you mean " + m[1] + strings.ToUpper(m[2]) + "i?"
	}
	at.Refuse(err.Error(), fix)
	return 0, false
}

func inBytes(name resources.Name) bool { return name == resources.Memory || name == resources.Storage }

// resourceNamed looks among the resources that come before end.
func resourceNamed(at strict.Field, key string, end resources.Name) (resources.Name, bool) {
	if name, ok := resources.Named(key); ok && name < end {
		return name, true
	}
	at.Refuse("is not a resource that can be named here", suggestResource(key, resourcesBefore(end)))
	return 0, false
}

func resourcesBefore(end resources.Name) (known []string) {
	for name := range end {
		known = append(known, name.String())
	}
	return known
}

// isExtended reports whether a key is a resource to Kubernetes, and neither one of ours nor a misspelling of one.
func isExtended(key string) bool {
	extended := strings.Contains(key, "/") || resources.IsHugePages(key)
	return extended && len(content.IsLabelKey(key)) == 0 && strict.Nearest(key, resourcesBefore(resources.Count)) == ""
}

// suggestResource also knows a resource without its domain, since gpu is nearer to cpu than to nvidia.com/gpu.
func suggestResource(key string, known []string) string {
	if strings.Contains(key, "/") && strict.Nearest(key, known) != "" {
		return strict.Suggest(key, known)
	}
	var short []string
	whole := map[string][]string{}
	for _, name := range known {
		base := path.Base(name)
		short, whole[base] = append(short, base), append(whole[base], name)
	}
	if near := strict.Nearest(path.Base(key), short); near != "" {
		return "did you mean " + strings.Join(whole[near], " or ") + "?"
	}
	return strict.Suggest(key, known)
}

// unitless reports a size that is far more likely a slip than meant: 16 is bytes, and 512m is thousandths of one.
func unitless(name resources.Name, n int64) bool { return inBytes(name) && n > 0 && n < 1<<20 }

func unitlessFault(q api.Quantity) (message, fix string) {
	return fmt.Sprintf("%s is less than a mebibyte", q), "give it a unit such as Mi or Gi"
}

// checkDemand checks what each machine, or each of count replicas, asks for.
func checkDemand(at strict.Field, demand api.Resources, count int) {
	for key, q := range sorted(demand) {
		at := at.Key(key)
		if name, ok := resourceNamed(at, key, resources.Nodes); ok {
			checkAmount(at, name, q, count)
		}
	}
}

// checkExtendedDemand is checkDemand for where extended resources may be asked for too.
func checkExtendedDemand(at strict.Field, demand api.Resources, count int) {
	for key, q := range sorted(demand) {
		if isExtended(key) {
			checkAmount(at.Key(key), resources.UnitOf(key), q, count)
		} else {
			checkDemand(at, api.Resources{key: q}, count)
		}
	}
}

func checkAmount(at strict.Field, name resources.Name, q api.Quantity, count int) {
	n, ok := amount(at, name, q)
	// Beyond any machine, and small enough that a request's total cannot overflow.
	most := min(1<<50, 1<<53/int64(max(count, 1)))
	if !inBytes(name) {
		most = 1 << 27
	}
	switch {
	case !ok:
	case n > most:
		at.Refuse(fmt.Sprintf("%s is too large", q), "ask for what one machine can hold")
	case unitless(name, n):
		at.Refuse(unitlessFault(q))
	default:
		checkWhole(at, name, q)
	}
}

func checkLimits(at strict.Field, limits api.Resources) {
	for key, q := range sorted(limits) {
		at := at.Key(key)
		if isExtended(key) {
			amount(at, resources.Pods, q)
			at.Warn("has no effect: Fleetwright does not count this resource", "limit cpu, nodes or hourlyPrice as well")
			continue
		}
		name, ok := resourceNamed(at, key, resources.Count)
		if !ok {
			continue
		}
		if _, err := api.ParsePrice(string(q)); name == resources.HourlyPrice && err != nil {
			at.Refuse(fmt.Sprintf("%.40q is not a price", q), "write "+dollars)
			continue
		}
		switch n, ok := amount(at, name, q); {
		case !ok:
		case unitless(name, n):
			at.Warn(unitlessFault(q))
		default:
			checkWhole(at, name, q)
		}
	}
}

// checkWhole refuses a fraction of what is counted, which would be rounded up.
func checkWhole(at strict.Field, name resources.Name, q api.Quantity) {
	if name == resources.CPU || name == resources.HourlyPrice || inBytes(name) {
		return
	}
	if thousandths, err := resources.CPU.Parse(q); err == nil && thousandths%1000 != 0 {
		at.Refuse(fmt.Sprintf("%s is a fraction", q), "write a whole number")
	}
}
