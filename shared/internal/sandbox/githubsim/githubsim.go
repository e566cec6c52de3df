// Package githubsim is a simulated GitHub Enterprise Server, with one GitHub App: its REST API, its webhooks, and its job queue.
//
// It follows GitHub, not its callers. A job goes to any idle runner that matches, chosen at random,
// and webhooks can fail, vanish, repeat and overtake one another. Like awssim, it reads
// the real clock and starts no goroutines, so under testing/synctest it runs on the fake one.
package githubsim

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"io"
	"maps"
	mathrand "math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"
)

// WebhookSecret signs every delivery.
const WebhookSecret = "sandbox"

// GitHub is the simulation. It is safe for concurrent use.
type GitHub struct {
	// URL is its root, as people browse it. The API is under /api/v3.
	URL string
	mux *http.ServeMux

	mu     sync.Mutex
	random *mathrand.Rand
	lastID int64
	app    app
	owners []*owner
	tokens map[string]token

	jobs []*Job
	runs []*run
	// open holds the jobs that have not completed, and runners those that are registered.
	open    []*Job
	runners []*Runner
	// connected holds, by name, every runner whose program has started.
	connected map[string]*Runner
	timers    []timer

	faults     Faults
	outbox     []webhook
	deliveries []*delivery

	limits limits
	stats  Stats
}

// Stats counts what callers have done.
type Stats struct {
	// Calls counts requests to the API, of which RateLimited were refused for their rate.
	Calls, RateLimited int
	// RemovedBusy counts the runners that were removed during their jobs.
	RemovedBusy int
	// Minted counts, by runner name, the secrets that have been given out.
	Minted map[string]int
}

// New returns a GitHub at a URL, whose app is installed on the organization demo and sends its events to webhookURL.
func New(url, webhookURL string, seed uint64) *GitHub {
	g := &GitHub{
		URL: url, random: mathrand.New(mathrand.NewPCG(seed, 0)), lastID: 1000, tokens: map[string]token{}, connected: map[string]*Runner{},
		app: app{
			id: 1, name: "fleetwright-demo", hookURL: webhookURL, events: []string{"workflow_job"},
			permissions: map[string]string{"metadata": "read", "actions": "write", "administration": "write", "organization_self_hosted_runners": "write"},
		},
		stats: Stats{Minted: map[string]int{}},
	}
	g.repository("demo/app")
	g.route()
	return g
}

// appKey is made once, since that takes a tenth of a second.
var appKey = sync.OnceValue(func() *rsa.PrivateKey {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(err) // only a bad size fails
	}
	return key
})

// PrivateKey returns the app's key, in PEM.
func PrivateKey() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(appKey())}))
}

// ServeHTTP serves paths that are relative to the root.
func (g *GitHub) ServeHTTP(w http.ResponseWriter, r *http.Request) { g.mux.ServeHTTP(w, r) }

// RoundTrip serves a request to a GitHub whose URL has no path, with no socket.
func (g *GitHub) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	arrived := r.Clone(r.Context())
	if arrived.Body == nil {
		arrived.Body = io.NopCloser(strings.NewReader(""))
	}
	w := httptest.NewRecorder()
	g.ServeHTTP(w, arrived)
	response := w.Result()
	response.Request = r
	return response, nil
}

// Stats returns the counts so far.
func (g *GitHub) Stats() Stats {
	defer g.enter()()
	stats := g.stats
	stats.Minted = maps.Clone(stats.Minted)
	return stats
}

func (g *GitHub) nextID() int64 {
	g.lastID++
	return g.lastID
}

type timer struct {
	at time.Time
	do func()
}

func (g *GitHub) after(d time.Duration, do func()) {
	t := timer{time.Now().Add(d), do}
	g.timers = slices.Insert(g.timers, sort.Search(len(g.timers), func(i int) bool { return g.timers[i].at.After(t.at) }), t)
}

// enter locks the simulation, and does what has fallen due.
func (g *GitHub) enter() (leave func()) {
	g.mu.Lock()
	for len(g.timers) > 0 && !g.timers[0].at.After(time.Now()) {
		next := g.timers[0]
		g.timers = g.timers[1:]
		next.do()
	}
	return g.mu.Unlock
}

// NextDue returns when something next happens by itself.
func (g *GitHub) NextDue() (time.Time, bool) {
	defer g.enter()()
	if len(g.outbox) > 0 {
		return time.Now(), true
	}
	if len(g.timers) == 0 {
		return time.Time{}, false
	}
	return g.timers[0].at, true
}
