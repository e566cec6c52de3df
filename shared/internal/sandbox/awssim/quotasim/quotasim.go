// Package quotasim simulates Service Quotas, for the vCPU quotas that the simulated EC2 enforces.
package quotasim

import (
	"net/http"
	"slices"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/wire"
)

// ample stands for a quota that is not set.
const ample = 100_000

// The simulated EC2 has one quota for each way of paying, which all families share.
var codes = map[ec2sim.CapacityType][]string{
	ec2sim.OnDemand: {
		"L-1216C47A", "L-6E869C2A", "L-74FC7D96", "L-DB2E81BA", "L-F7808C92", "L-43DA4232", "L-1945791B", "L-417A185B", "L-2C3B7624", "L-7295265B",
	},
	ec2sim.Spot: {"L-34B43A08", "L-85EED4F7", "L-88CF9481", "L-3819A6DF", "L-B5D1601B", "L-7212CCBC", "L-6B0D517C", "L-E3A00192"},
}

// Service is Service Quotas in one region.
type Service struct {
	wire.Switches
	EC2 *ec2sim.Service
}

type quota struct {
	ServiceCode, QuotaCode string
	Value                  int
}

func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.ServeJSON(w, r, "ServiceQuotasV20190624", "servicequotas", map[string]wire.Action{"GetServiceQuota": wire.Handle(s.get)})
}

func (s *Service) get(_ *http.Request, in *struct{ ServiceCode, QuotaCode string }) (out struct{ Quota quota }, _ error) {
	for capacityType, known := range codes {
		if in.ServiceCode == "ec2" && slices.Contains(known, in.QuotaCode) {
			out.Quota = quota{in.ServiceCode, in.QuotaCode, min(s.EC2.Quota(capacityType), ample)}
			return out, nil
		}
	}
	return out, wire.Errorf("NoSuchResourceException", "The request failed because the specified service and quota do not exist.")
}
