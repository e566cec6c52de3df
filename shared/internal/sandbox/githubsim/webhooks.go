package githubsim

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"
)

// Faults say what befalls each webhook. The first three are probabilities.
type Faults struct {
	// Drop fails its delivery, which GitHub lists and does not repeat. Omit never sends it, and leaves no trace.
	Drop, Omit float64
	// Repeat sends it twice.
	Repeat float64
	// Delay is the longest that it is held back, while others overtake it.
	Delay time.Duration
}

// SetFaults changes what befalls webhooks from now on.
func (g *GitHub) SetFaults(f Faults) {
	defer g.enter()()
	g.faults = f
}

type webhook struct {
	guid       string
	action     Status
	repository *repository
	payload    json.RawMessage
	dropped    bool
}

// delivery is one attempt to send a webhook.
type delivery struct {
	webhook
	id     int64
	at     time.Time
	status int
}

// announce sends the event of a job's present status.
func (g *GitHub) announce(j *Job) {
	faults := g.faults
	if j.run.Faults != nil {
		faults = *j.run.Faults
	}
	chance := func(p float64) bool { return g.random.Float64() < p }
	if !j.run.repository.owner.installed || chance(faults.Omit) {
		return
	}
	payload, _ := json.Marshal(g.jobEvent(j)) // it holds only plain values
	w := webhook{guid: fmt.Sprintf("00000000-0000-4000-8000-%012x", g.nextID()), action: j.Status, repository: j.run.repository, payload: payload}
	send := func(w webhook) {
		w.dropped = chance(faults.Drop)
		g.after(time.Duration(g.random.Int64N(int64(faults.Delay)+1)), func() { g.outbox = append(g.outbox, w) })
	}
	if send(w); chance(faults.Repeat) {
		send(w)
	}
}

// Signature returns a body's X-Hub-Signature-256.
func Signature(body []byte) string {
	mac := hmac.New(sha256.New, []byte(WebhookSecret))
	mac.Write(body)
	return fmt.Sprintf("sha256=%x", mac.Sum(nil))
}

// Deliver sends the webhooks that are due to a handler, which stands for the app's URL, and returns how many there were.
func (g *GitHub) Deliver(to http.Handler) int {
	leave := g.enter()
	due := g.outbox
	g.outbox = nil
	leave()
	for _, w := range due {
		d := &delivery{webhook: w, status: http.StatusBadGateway}
		if !w.dropped {
			request := httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(w.payload))
			request.Header.Set("Content-Type", "application/json")
			request.Header.Set("X-GitHub-Event", "workflow_job")
			request.Header.Set("X-GitHub-Delivery", w.guid)
			request.Header.Set("X-Hub-Signature-256", Signature(w.payload))
			response := httptest.NewRecorder()
			to.ServeHTTP(response, request)
			d.status = response.Code
		}
		leave := g.enter()
		d.id, d.at = g.nextID(), time.Now()
		g.deliveries = append(g.deliveries, d)
		leave()
	}
	return len(due)
}

func (d *delivery) failed() bool { return d.status/100 != 2 }
