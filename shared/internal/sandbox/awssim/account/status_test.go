package account_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

func TestScheduledEvents(t *testing.T) {
	run(t, "a retirement is listed until it is over, and after", func(t *testing.T, w *world) {
		listed := func(codes ...string) []types.InstanceStatus {
			in := ec2.DescribeInstanceStatusInput{IncludeAllInstances: new(true), Filters: []types.Filter{{Name: new("event.code"), Values: codes}}}
			return must(w.ec2.DescribeInstanceStatus(t.Context(), &in)).InstanceStatuses
		}
		ids := w.launch(w.fleet(2, "m5.large"))
		time.Sleep(time.Second)
		w.EC2.ScheduleRetirement(ids[1], 48*time.Hour)
		equal(t, "reboots", len(listed("system-reboot")), 0)
		due := listed("system-reboot", "instance-retirement")
		equal(t, "retirements", len(due), 1)
		equal(t, "its id", *due[0].InstanceId, ids[1])
		equal(t, "its code", due[0].Events[0].Code, types.EventCodeInstanceRetirement)
		equal(t, "its start", *due[0].Events[0].NotBefore, time.Now().Add(48*time.Hour).UTC())

		time.Sleep(48*time.Hour + time.Second)
		over := listed("instance-retirement")[0]
		equal(t, "its state", over.InstanceState.Name, types.InstanceStateNameStopped)
		equal(t, "its description", *over.Events[0].Description, "[Completed] "+*due[0].Events[0].Description)
	})
}

func TestSpotPricesTakeAnyPageSize(t *testing.T) {
	run(t, "above the largest page", func(t *testing.T, w *world) {
		sized := must(w.ec2.DescribeSpotPriceHistory(t.Context(), &ec2.DescribeSpotPriceHistoryInput{MaxResults: new(int32(2000))}))
		plain := must(w.ec2.DescribeSpotPriceHistory(t.Context(), &ec2.DescribeSpotPriceHistoryInput{}))
		equal(t, "prices", len(sized.SpotPriceHistory), len(plain.SpotPriceHistory))
	})
}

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
