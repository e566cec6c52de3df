package githubsim

import (
	"cmp"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// APIPath is where Enterprise Server keeps its API.
const APIPath = "/api/v3"

// The limits are github.com's smallest. An Enterprise Server has none by default.
const (
	callsPerHour = 5000
	// pointsPerMinute holds for each endpoint. A read costs one, and a write five.
	pointsPerMinute = 900
	tokenLife       = time.Hour
)

// call is a request that has been let in.
type call struct {
	*http.Request
	header http.Header
	// owner is the installation's account, and nil if the caller is the app itself. repository is the one in the path, if any.
	owner      *owner
	repository *repository
}

func (c call) id() int64 {
	n, _ := strconv.ParseInt(c.PathValue("id"), 10, 64)
	return n
}

type reply struct {
	status int
	body   any
}

func ok(body any) reply { return reply{http.StatusOK, body} }

func problem(status int, message string) reply {
	return reply{status, object{"message": message, "documentation_url": "https://docs.github.com/rest"}}
}

var notFound = problem(http.StatusNotFound, "Not Found")

// Who may call an endpoint, besides installations that have some permission.
const (
	anyone = "anyone"
	theApp = "app"
)

// handle adds an endpoint of the API.
func (g *GitHub) handle(endpoint, access string, serve func(call) reply) {
	method, path, _ := strings.Cut(endpoint, " ")
	g.mux.HandleFunc(method+" "+APIPath+path, func(w http.ResponseWriter, r *http.Request) {
		defer g.enter()()
		g.stats.Calls++
		c := call{Request: r, header: w.Header()}
		answer, admitted := g.admit(&c, access)
		if admitted {
			answer = serve(c)
		}
		if answer.body != nil {
			w.Header().Set("Content-Type", "application/json; charset=utf-8")
		}
		w.WriteHeader(answer.status)
		if answer.body != nil {
			_ = json.NewEncoder(w).Encode(answer.body) // the caller has gone
		}
	})
}

type token struct {
	owner   *owner
	expires time.Time
}

func (g *GitHub) admit(c *call, access string) (refusal reply, admitted bool) {
	credential := strings.TrimPrefix(c.Header.Get("Authorization"), "Bearer ")
	switch t := g.tokens[credential]; {
	case access == anyone:
		return reply{}, true
	case access == theApp && g.isAppJWT(credential):
	case access != theApp && time.Now().Before(t.expires) && t.owner.installed:
		c.owner = t.owner
	default:
		return problem(http.StatusUnauthorized, "Bad credentials"), false
	}
	if refusal, limited := g.limits.charge(c); limited {
		g.stats.RateLimited++
		return refusal, false
	}
	if c.owner == nil {
		return reply{}, true
	}
	if name := c.PathValue("repo"); name != "" {
		if c.repository = c.owner.repository(c.PathValue("owner") + "/" + name); c.repository == nil {
			return notFound, false
		}
	}
	if organization := c.PathValue("org"); organization != "" && !strings.EqualFold(organization, c.owner.login) {
		return notFound, false
	}
	if level := g.app.permissions[access]; level == "" || level == "read" && c.Method != http.MethodGet {
		return problem(http.StatusForbidden, "Resource not accessible by integration"), false
	}
	return reply{}, true
}

func (g *GitHub) isAppJWT(text string) bool {
	var claims jwt.RegisteredClaims
	_, err := jwt.ParseWithClaims(text, &claims, func(*jwt.Token) (any, error) { return appKey().Public().(*rsa.PublicKey), nil },
		jwt.WithValidMethods([]string{"RS256"}), jwt.WithIssuer(fmt.Sprint(g.app.id)), jwt.WithExpirationRequired(), jwt.WithIssuedAt())
	return err == nil && claims.IssuedAt != nil && time.Until(claims.ExpiresAt.Time) <= 10*time.Minute
}

type limits struct {
	hours  map[*owner]*hour
	points map[string][]time.Time // by endpoint, one entry for each point of the last minute
	paused time.Time
}

type hour struct {
	ends time.Time
	used int
}

// Throttle refuses every call for a while, as GitHub does for reasons that it does not publish.
func (g *GitHub) Throttle(d time.Duration) {
	defer g.enter()()
	g.limits.paused = time.Now().Add(d)
}

func (l *limits) charge(c *call) (refusal reply, limited bool) {
	if l.hours == nil {
		l.hours, l.points = map[*owner]*hour{}, map[string][]time.Time{}
	}
	now := time.Now()
	if h := l.hours[c.owner]; h == nil || !now.Before(h.ends) {
		l.hours[c.owner] = &hour{ends: now.Add(time.Hour).Truncate(time.Second)}
	}
	h := l.hours[c.owner]
	h.used++
	c.header.Set("X-RateLimit-Limit", strconv.Itoa(callsPerHour))
	c.header.Set("X-RateLimit-Remaining", strconv.Itoa(max(callsPerHour-h.used, 0)))
	c.header.Set("X-RateLimit-Reset", strconv.FormatInt(h.ends.Unix(), 10))
	if h.used > callsPerHour {
		return problem(http.StatusForbidden, "API rate limit exceeded"), true
	}
	cost := 5
	if c.Method == http.MethodGet {
		cost = 1
	}
	spent := slices.DeleteFunc(l.points[c.Pattern], func(at time.Time) bool { return now.Sub(at) >= time.Minute })
	l.points[c.Pattern] = append(spent, slices.Repeat([]time.Time{now}, cost)...)
	wait := time.Until(l.paused)
	if len(l.points[c.Pattern]) > pointsPerMinute {
		wait = max(wait, time.Minute)
	}
	if wait <= 0 {
		return reply{}, false
	}
	c.header.Set("Retry-After", strconv.Itoa(int((wait+time.Second-1)/time.Second)))
	return reply{http.StatusForbidden, object{
		"message":           "You have exceeded a secondary rate limit",
		"documentation_url": "https://docs.github.com/rest/overview/rate-limits-for-the-rest-api#about-secondary-rate-limits",
	}}, true
}

func (c call) pageSize() int {
	size, _ := strconv.Atoi(c.URL.Query().Get("per_page"))
	return min(cmp.Or(max(size, 0), 30), 100)
}

func (c call) linkNext(parameter string, value int64) {
	next, query := *c.URL, c.URL.Query()
	query.Set(parameter, strconv.FormatInt(value, 10))
	next.RawQuery = query.Encode()
	c.header.Set("Link", fmt.Sprintf(`<%s>; rel="next"`, &next))
}

// page returns the part of a listing that the call asks for, as JSON.
func page[T any](c call, all []T, render func(T) object) []object {
	number, _ := strconv.Atoi(c.URL.Query().Get("page"))
	number = min(max(number, 1), len(all)+2)
	from, to := min((number-1)*c.pageSize(), len(all)), min(number*c.pageSize(), len(all))
	if to < len(all) {
		c.linkNext("page", int64(number+1))
	}
	rendered := []object{}
	for _, item := range all[from:to] {
		rendered = append(rendered, render(item))
	}
	return rendered
}

// counted is page for the listings that are wrapped in an object.
func counted[T any](c call, key string, all []T, render func(T) object) reply {
	return ok(object{"total_count": len(all), key: page(c, all, render)})
}

func only[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !keep(item) })
}
