package command

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
)

// wideHeadings are the columns that -o wide adds.
var wideHeadings = map[api.Kind]string{
	api.KindNodeClass: "PROFILE IMAGE-IDS",
	api.KindNodePool:  "DRIFTED WEIGHT LIMITS",
	api.KindRequest:   "LEASE-END MESSAGE",
	kindPod:           "MESSAGE",
	api.KindJob:       "RUN LABELS MESSAGE",
	api.KindNodeClaim: "PRIVATE-IP IMAGE NODECLASS NODE",
}

func headingOf(kind api.Kind, f format) string {
	if f == asWide {
		return kindTable[kind].heading + " " + wideHeadings[kind]
	}
	return kindTable[kind].heading
}

func (o object) cells(f format) []string {
	if f == asWide {
		return slices.Concat(o.row, o.wideCells())
	}
	return o.row
}

func (o object) wideCells() []string {
	switch v := o.value.(type) {
	case *api.EC2NodeClass:
		images := slices.Compact(each(v.Status.AMIs, func(i api.AMI) string { return i.ID }))
		return []string{v.Status.InstanceProfile, strings.Join(images, ",")}
	case *api.NodePool:
		weight := ""
		if v.Spec.Weight != nil {
			weight = strconv.Itoa(*v.Spec.Weight)
		}
		limits := each(pairs(v.Spec.Limits), func(pair []string) string { return strings.Join(pair, "=") })
		return []string{strconv.Itoa(v.Status.DriftedNodes), weight, strings.Join(limits, ",")}
	case *api.CapacityRequest:
		return []string{timestamp(v.Status.LeaseEnd), v.Status.Message}
	case *api.Job:
		return []string{strconv.FormatInt(v.Spec.RunID, 10), strings.Join(v.Spec.Labels, ","), v.Status.Message}
	case *pendingPod:
		return []string{v.Message}
	case *api.NodeClaim:
		return []string{v.Status.PrivateIP, v.Status.ImageID, v.Spec.NodeClassRef.Name, v.Status.NodeName}
	}
	return nil
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}
