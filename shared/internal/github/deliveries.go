package github

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	gh "github.com/google/go-github/v93/github"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// maxDeliveryPages bounds the search after an outage. Polling finds the jobs of the deliveries beyond.
const maxDeliveryPages = 10

// Delivery is one attempt to send a webhook.
type Delivery struct {
	ID int64
	At time.Time
}

// FailedDeliveries lists the job events since a time that the webhook function did not accept, oldest first.
func (a *App) FailedDeliveries(ctx context.Context, since time.Time) (failed []Delivery, _ error) {
	query := url.Values{"status": {"failure"}, "per_page": {strconv.Itoa(pageSize)}} // go-github has no field for the first
	for range maxDeliveryPages {
		request, err := a.self.NewRequest(ctx, http.MethodGet, "app/hook/deliveries?"+query.Encode(), nil)
		if err != nil {
			return nil, err
		}
		var page []*gh.HookDelivery
		response, err := a.self.Do(request, &page)
		if err != nil {
			return nil, translate(err)
		}
		for _, d := range page { // an older Enterprise Server ignores the filter
			if d.GetEvent() == JobEvent && d.GetStatusCode()/100 != 2 && !d.GetDeliveredAt().Before(since) {
				failed = append(failed, Delivery{d.GetID(), d.GetDeliveredAt().UTC()})
			}
		}
		if response.Cursor == "" || len(page) == 0 || page[len(page)-1].GetDeliveredAt().Before(since) {
			break
		}
		query.Set("cursor", response.Cursor)
	}
	slices.Reverse(failed)
	return failed, nil
}

// DeliveredJob reads what a delivery said, or fails with ErrNotOurs if that is of no use.
// Unlike a redelivery, this works while the webhook function does not.
func (a *App) DeliveredJob(ctx context.Context, id int64) (state.JobReport, error) {
	delivery, _, err := a.self.Apps.GetHookDelivery(ctx, id)
	if err = translate(err); err != nil && !errors.Is(err, ErrNotFound) {
		return state.JobReport{}, err
	}
	if request := delivery.GetRequest(); request != nil && request.RawPayload != nil {
		if report, err := ReadJobEvent(*request.RawPayload); err == nil {
			return report, nil
		}
	}
	return state.JobReport{}, ErrNotOurs
}
