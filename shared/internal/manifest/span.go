package manifest

import (
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
)

// A span's field may also take these.
type spanOption int

const (
	orZero spanOption = 1 << iota
	orNever
)

// maxSpan is over a century, and leaves room to add two spans.
const maxSpan = 1_000_000 * time.Hour

var daysOrWeeks = regexp.MustCompile(`^([0-9]{1,4}) ?(d|days?|w|weeks?)([0-9][0-9hms]{1,12})?$`)

// InHours rewrites a span such as 3d, 1d12h or 2w as Go and Kubernetes spell it. Any other text stays as it is.
func InHours(d api.Duration) api.Duration {
	m := daysOrWeeks.FindStringSubmatch(string(d))
	if m == nil {
		return d
	}
	rest, err := time.ParseDuration(m[3])
	if err != nil && m[3] != "" {
		return d
	}
	days, _ := strconv.Atoi(m[1]) // it has four digits at most
	if m[2][0] == 'w' {
		days *= 7
	}
	hours := fmt.Sprintf("%dh", days*24+int(rest/time.Hour))
	if rest%time.Hour != 0 {
		hours += (rest % time.Hour).String()
	}
	return api.Duration(hours)
}

// checkOwnSpan is checkSpan for a field that Karpenter does not have. It also takes days and weeks, and stores them as hours.
func checkOwnSpan(at strict.Field, d *api.Duration, options spanOption) {
	*d = InHours(*d)
	checkSpan(at, *d, options)
}

func checkSpan(at strict.Field, d api.Duration, options spanOption) {
	if !at.Set() && d == "" || d == api.Never && options&orNever != 0 {
		return
	}
	fix := "write a span such as 90s, 15m or 1h30m"
	if options&orNever != 0 {
		fix += ", or Never"
	}
	switch span, err := time.ParseDuration(string(d)); {
	case InHours(d) != d:
		at.Refuse(fmt.Sprintf("%q has a unit larger than hours, which Kubernetes does not take", d), "write "+string(InHours(d)))
	case err != nil, span < 0, span > maxSpan:
		at.Refuse(fmt.Sprintf("%.40q is not a duration that this field takes", d), fix)
	case span == 0 && options&orZero == 0:
		at.Refuse("must be more than zero", fix)
	}
}
