// Package github is GitHub as the deployment's GitHub App sees it. No other package uses go-github.
package github

import (
	"cmp"
	"context"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"
	gh "github.com/google/go-github/v93/github"
	"golang.org/x/sync/singleflight"
)

// PublicURL is GitHub's own host, as against an Enterprise Server.
const PublicURL = "https://github.com"

const (
	// callTimeout is GitHub's own limit on a call, and a little for the network.
	callTimeout = 12 * time.Second
	// renewBefore is how long before its end a token is replaced.
	renewBefore = 5 * time.Minute
	pageSize    = 100
)

// Credentials identify an app. Their JSON is the value of the deployment's app parameter.
type Credentials struct {
	// URL is the one that people browse, such as PublicURL.
	URL        string `json:"url"`
	AppID      int64  `json:"appID"`
	PrivateKey string `json:"privateKey"`
}

// App calls GitHub. It is safe for concurrent use.
type App struct {
	credentials Credentials
	key         *rsa.PrivateKey
	transport   http.RoundTripper
	// self authenticates as the app, and not as one of its installations.
	self *gh.Client

	mu            sync.Mutex
	installations map[int64]*installation
}

// installation is the app's access to one organization or user.
type installation struct {
	*gh.Client
	listing   singleflight.Group
	groups    atomic.Pointer[groupList]
	downloads atomic.Pointer[downloadList]
}

// Open returns the app whose Credentials are in a JSON document. A nil transport is the network. It makes no call.
func Open(document string, transport http.RoundTripper) (*App, error) {
	const advice = "run `fleetwright github setup --replace`"
	a := &App{transport: cmp.Or(transport, http.DefaultTransport), installations: map[int64]*installation{}}
	// The errors of both parsers may quote the key.
	if json.Unmarshal([]byte(document), &a.credentials) != nil || a.credentials.AppID == 0 {
		return nil, errors.New("the app's parameter is not JSON with url, appID and privateKey: " + advice)
	}
	var err error
	if a.key, err = jwt.ParseRSAPrivateKeyFromPEM([]byte(a.credentials.PrivateKey)); err != nil {
		return nil, errors.New("the app's privateKey is not an RSA key in PEM: " + advice)
	}
	a.self, err = newClient(a.credentials.URL, &bearer{next: a.transport, issue: a.sign})
	return a, err
}

// URL returns the app's GitHub, as people browse it.
func (a *App) URL() string { return a.credentials.URL }

// APIURL returns the root of a GitHub's REST API.
func APIURL(web string) (string, error) {
	u, err := url.Parse(strings.TrimRight(web, "/"))
	if err != nil || u.Host == "" || u.Scheme != "https" && (u.Scheme != "http" || u.Hostname() != "127.0.0.1") {
		return "", fmt.Errorf("%.100q is not the URL of a GitHub: write it as https://github.example.com", web)
	}
	if host := strings.ToLower(u.Host); host == "github.com" || strings.HasSuffix(host, ".ghe.com") {
		return "https://api." + host + "/", nil
	}
	return strings.TrimSuffix(u.String(), "/api/v3") + "/api/v3/", nil
}

func newClient(web string, transport http.RoundTripper) (*gh.Client, error) {
	api, err := APIURL(web)
	if err != nil {
		return nil, err
	}
	// A renamed repository redirects, and the token must not follow to another host.
	sameHost := func(r *http.Request, via []*http.Request) error {
		if r.URL.Host != via[0].URL.Host || len(via) > 3 {
			return http.ErrUseLastResponse
		}
		return nil
	}
	client := &http.Client{Transport: transport, Timeout: callTimeout, CheckRedirect: sameHost}
	return gh.NewClient(gh.WithHTTPClient(client), gh.WithURLs(&api, &api))
}

// sign makes the app's JWT. It is dated back, in case GitHub's clock is behind.
func (a *App) sign(context.Context) (value string, expires time.Time, err error) {
	issued := time.Now().Add(-time.Minute)
	expires = issued.Add(10 * time.Minute)
	value, err = jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
		Issuer: strconv.FormatInt(a.credentials.AppID, 10), IssuedAt: jwt.NewNumericDate(issued), ExpiresAt: jwt.NewNumericDate(expires),
	}).SignedString(a.key)
	return value, expires, err
}

func (a *App) installation(id int64) *installation {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.installations[id] == nil {
		issue := func(ctx context.Context) (string, time.Time, error) {
			issued, _, err := a.self.Apps.CreateInstallationToken(ctx, id, nil)
			if err = translate(err); errors.Is(err, ErrNotFound) { // which must not read as "no such runner"
				err = fmt.Errorf("%w: the app has no installation %d: install it again", ErrRefused, id)
			}
			return issued.GetToken(), issued.GetExpiresAt().Time, err
		}
		client, _ := newClient(a.credentials.URL, &bearer{next: a.transport, issue: issue}) // Open has checked the URL
		a.installations[id] = &installation{Client: client}
	}
	return a.installations[id]
}

// bearer adds a token to each request, and gets a new one when that is old or GitHub has refused it.
type bearer struct {
	next  http.RoundTripper
	issue func(context.Context) (token string, expires time.Time, err error)

	issuing singleflight.Group
	current atomic.Pointer[token]
}

type token struct {
	value   string
	expires time.Time
}

func (b *bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	t := b.current.Load()
	if t == nil || time.Until(t.expires) < renewBefore {
		issued, err, _ := b.issuing.Do("", func() (any, error) {
			value, expires, err := b.issue(r.Context())
			return &token{value, expires}, err
		})
		if err != nil {
			return nil, err
		}
		t = issued.(*token)
		b.current.Store(t)
	}
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+t.value)
	response, err := b.next.RoundTrip(r)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		b.current.CompareAndSwap(t, nil)
	}
	return response, err
}
