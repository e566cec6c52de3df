package account

import (
	"fmt"
	"strings"
	"time"
)

// Families returns the families that an alias can name.
func Families() (families []string) {
	for _, r := range releases {
		families = append(families, r.family)
	}
	return families
}

// NextVersion returns a version for PublishImages that is in the family's own form, and that no image has yet.
func (w *World) NextVersion(family string) string {
	taken := map[string]bool{}
	for _, image := range w.EC2.Images() {
		taken[image.Name] = true
	}
	for n := 0; ; n++ {
		date := time.Now().UTC().AddDate(0, 0, n)
		version := date.Format("v20060102")
		if family == "bottlerocket" {
			version = fmt.Sprintf("v1.%d.0", 48+n) // after the last of releases
		} else if strings.HasPrefix(family, "windows") {
			version = date.Format("2006.01.02")
		}
		if builds := w.builds(family, version); len(builds) == 0 || !taken[builds[0].name] {
			return version
		}
	}
}
