// Package measure reports what benchmarks use: CPU time, and what AWS would bill.
package measure

import "github.com/fleetwright/fleetwright/shared/internal/model/deployment"

// HoursAMonth is the length of AWS's month.
const HoursAMonth = 730

// LambdaLogBytes covers the START, END and REPORT lines that Lambda adds to each invocation.
const LambdaLogBytes = 350

// Usage is what AWS bills for.
type Usage struct {
	Invocations, GBSeconds, Reads, Writes, SQS, Events, LogBytes float64
	// Metrics and Alarms are counted in months.
	Metrics, Alarms float64
}

// Plus adds a multiple of another usage.
func (u Usage) Plus(v Usage, times float64) Usage {
	return Usage{
		u.Invocations + v.Invocations*times, u.GBSeconds + v.GBSeconds*times, u.Reads + v.Reads*times, u.Writes + v.Writes*times,
		u.SQS + v.SQS*times, u.Events + v.Events*times, u.LogBytes + v.LogBytes*times, u.Metrics + v.Metrics*times, u.Alarms + v.Alarms*times,
	}
}

// Tariff holds list prices in us-east-1.
var Tariff = []struct {
	Item, Price string
	Dollars     func(Usage) float64
}{
	{"SQS", "$0.40 a million requests", func(u Usage) float64 { return u.SQS * 0.40e-6 }},
	{"Alarms", "$0.10 a month for each metric watched", func(u Usage) float64 { return u.Alarms * 0.10 }},
	{"Custom metrics", "$0.30 a month, by the hour with data", func(u Usage) float64 { return u.Metrics * 0.30 }},
	{"Lambda, arm64", "$0.0000133334 a GB-second, $0.20 a million requests", func(u Usage) float64 { return u.GBSeconds*0.0000133334 + u.Invocations*0.20e-6 }},
	{"DynamoDB", "$0.125 a million read units, $0.625 write", func(u Usage) float64 { return u.Reads*0.125e-6 + u.Writes*0.625e-6 }},
	{"Logs", "$0.50 a GB, and $0.03 to keep it a month", func(u Usage) float64 { return u.LogBytes * 0.53e-9 }},
	{"EventBridge", "$1 a million events", func(u Usage) float64 { return u.Events * 1e-6 }},
}

// Standing is what a month of the stack uses though no function runs.
func Standing(features ...deployment.Feature) Usage {
	// The four alarms watch seven metrics, and none of our own has data.
	u := Usage{Alarms: 7}
	if deployment.Pods.In(features) {
		u.Alarms += 3 // the pods queue, the watcher's errors and stuck drains
	}
	for _, f := range deployment.Functions(features...) {
		if f.Queue != "" {
			u.SQS += 5 * HoursAMonth * 3600 / 20 // Lambda keeps five long polls of 20 seconds open
		}
	}
	return u
}
