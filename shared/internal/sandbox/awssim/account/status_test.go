package account_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

func TestStatusChecks(t *testing.T) {
	run(t, "only running instances have them", func(t *testing.T, w *world) {
		describe := func(in ec2.DescribeInstanceStatusInput) []types.InstanceStatus {
			return must(w.ec2.DescribeInstanceStatus(t.Context(), &in)).InstanceStatuses
		}
		ids := w.launch(w.fleet(2, "m5.large"))
		equal(t, "pending", len(describe(ec2.DescribeInstanceStatusInput{})), 0)
		equal(t, "all", describe(ec2.DescribeInstanceStatusInput{IncludeAllInstances: new(true)})[0].SystemStatus.Status, types.SummaryStatusNotApplicable)

		time.Sleep(time.Second)
		w.EC2.SetImpaired(ids[1], ec2sim.SystemCheck, true)
		impaired := describe(ec2.DescribeInstanceStatusInput{Filters: filter("system-status.status", "impaired")})
		equal(t, "impaired", len(impaired), 1)
		equal(t, "its id", *impaired[0].InstanceId, ids[1])
		equal(t, "since", *impaired[0].SystemStatus.Details[0].ImpairedSince, time.Now().UTC())
		equal(t, "its other check", impaired[0].InstanceStatus.Status, types.SummaryStatusOk)

		equal(t, "a tag filter", code(w.ec2.DescribeInstanceStatus(t.Context(), &ec2.DescribeInstanceStatusInput{Filters: filter("tag:a", "b")})), "InvalidParameterValue")
	})
}
