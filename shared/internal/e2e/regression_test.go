package e2e

import (
	"testing"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/awssim/ec2sim"
)

// The seeded simulation found each of the faults in this file.

func TestATemplateBehindAnEmptyPageIsDeletedWithItsClass(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.Cloud.EC2.Configure(func(s *ec2sim.Settings) { s.EmptyPages = true })
		w.apply(class(), pool(), request("job"))
		w.wantFilled("job")
		w.apply(deletion(api.KindRequest, "job"), deletion(api.KindNodeClass, "default"))
		want(t, "the number of templates", len(w.templates()), 0)
	})
}
