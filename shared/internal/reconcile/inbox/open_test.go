package inbox

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/google/go-cmp/cmp"

	"github.com/fleetwright/fleetwright/shared/internal/manifest/route"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

var queued = time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)

func record(body, sender string, attributes map[string]string) events.SQSMessage {
	r := events.SQSMessage{
		MessageId: "m2", Body: body, MessageAttributes: map[string]events.SQSMessageAttribute{},
		Attributes: map[string]string{"SentTimestamp": fmt.Sprint(queued.UnixMilli()), "SenderId": sender},
	}
	for name, value := range attributes {
		r.MessageAttributes[name] = events.SQSMessageAttribute{StringValue: &value}
	}
	return r
}

func TestHealthEventsScheduleOrWithdrawEachMachinesMaintenance(t *testing.T) {
	const entities = `"affectedEntities":[{"entityValue":"i-01"},{"entityValue":"arn:aws:ec2:us-east-1:1:instance/i-02"},` +
		`{"entityValue":"vol-03"},{"entityValue":"i-04","status":"RESOLVED"}]`
	const change = `"service":"EC2","eventTypeCategory":"scheduledChange",`
	start, withdrawn := time.Date(2026, 12, 15, 9, 0, 0, 0, time.UTC), time.Time{}
	for detail, want := range map[string]map[string]time.Time{
		change + `"statusCode":"upcoming","startTime":"Tue, 15 Dec 2026 09:00:00 GMT"`: {"i-01": start, "i-02": start, "i-04": withdrawn},
		change + `"statusCode":"closed"`:                                               {"i-01": withdrawn, "i-02": withdrawn, "i-04": withdrawn},
		`"service":"EC2","eventTypeCategory":"issue"`:                                  {},
		`"service":"RDS","eventTypeCategory":"scheduledChange"`:                        {},
	} {
		body := `{"source":"aws.health","detail-type":"AWS Health Event","resources":"any shape","detail":{` + detail + "," + entities + `}}`
		m := open(deployment.InstanceQueue, record(body, "AIDA", nil), queued)
		got := map[string]time.Time{}
		for _, id := range m.EC2Event.Instances {
			got[id] = m.EC2Event.Maintenance[id].Start
		}
		if diff := cmp.Diff(want, got); diff != "" || m.rejected != nil {
			t.Errorf("%s: %v\n%s", detail, m.rejected, diff)
		}
	}
}

func TestAResentLetterKeepsItsFirstTimeAndName(t *testing.T) {
	const body = "{kind: CapacityRequest, metadata: {generateName: ci-}, spec: {count: 1}}"
	first := queued.Add(-time.Hour)
	m := open(deployment.CapacityQueue, record(body, "AIDA", map[string]string{"firstID": "m1", "firstSent": fmt.Sprint(first.UnixMilli())}), queued)
	if name := m.Documents[0].Manifest.Ref().Name; name != route.GeneratedName("ci-", "m1", 0) || !m.Sent.Time.Equal(first) {
		t.Errorf("it is %s, sent at %v", name, m.Sent.Time)
	}
	forged := map[string]string{"firstSent": fmt.Sprint(queued.Add(time.Hour).UnixMilli())}
	if m := open(deployment.CapacityQueue, record(body, "AIDA", forged), queued.Add(2*time.Hour)); !m.Sent.Time.Equal(queued) {
		t.Errorf("an attribute made a message newer: %v", m.Sent.Time)
	}
}

// A request's generated name must be the same in every release, or a redelivery during an upgrade would launch again.
func TestGeneratedNamesAreStable(t *testing.T) {
	if got := route.GeneratedName("ci-", "m1", 0); got != "ci-jvtsmckcfq" {
		t.Errorf("the name is %s", got)
	}
}

func TestAMachineCannotShedItsIdentity(t *testing.T) {
	const body = "{kind: Signal, spec: {instanceID: i-0000000000000000b, state: done}}"
	for name, r := range map[string]events.SQSMessage{
		"by claiming to be another": record(body, "AROA:i-0000000000000000a", map[string]string{"machine": "i-0000000000000000b"}),
		"by being resent":           record(body, "AROA:operator", map[string]string{"machine": "i-0000000000000000a"}),
	} {
		if m := open(deployment.InstanceQueue, r, queued); !errors.Is(m.rejected, ErrForbidden) {
			t.Errorf("%s: the verdict is %v", name, m.rejected)
		}
	}
}
