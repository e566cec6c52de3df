// Package appsetup creates a GitHub App through the manifest flow, in which a browser carries the app's description to GitHub and a code back.
package appsetup

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"html"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/github"
)

// Flow is one app to create.
type Flow struct {
	// URL is GitHub's. Organization owns the app, or with none, the user does.
	URL, Organization string
	Manifest          github.Manifest
	// Port is the loopback port that the browser is sent to. Zero picks a free one.
	Port int
	// Open is told the page that the user must open.
	Open func(url string)
	// Store keeps the new app's secrets. The browser goes on to install the app once it has succeeded.
	Store func(context.Context, github.Created) error
}

const form = `<!doctype html><title>Fleetwright</title><body onload="document.forms[0].submit()">
<form method="post" action="%s"><input type="hidden" name="manifest" value="%s"><button>Create the app on GitHub</button></form>
`

// Run returns once the app is stored, or ctx ends.
func (f Flow) Run(ctx context.Context) (github.Created, error) {
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", f.Port))
	if err != nil {
		return github.Created{}, fmt.Errorf("%w\n  give --port a free one", err)
	}
	// The page's own path is secret too, so that no other user of this machine can learn the state from it.
	root, start, state := "http://"+listener.Addr().String(), "/"+rand.Text(), rand.Text()
	f.Manifest.RedirectURL = root + "/created"
	manifest, err := json.Marshal(f.Manifest)
	if err != nil {
		return github.Created{}, err
	}
	type outcome struct {
		app github.Created
		err error
	}
	done := make(chan outcome, 1)
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+start, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, form, html.EscapeString(github.CreationURL(f.URL, f.Organization, state)), html.EscapeString(string(manifest)))
	})
	// The code works once, and a browser may ask twice.
	var convert sync.Once
	mux.HandleFunc("GET /created", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("state") != state {
			http.Error(w, "This is not the answer that fleetwright waits for. Open the page that it printed.", http.StatusForbidden)
			return
		}
		convert.Do(func() {
			app, err := f.finish(ctx, r.FormValue("code"))
			if err != nil {
				http.Error(w, err.Error(), http.StatusBadGateway)
			} else {
				http.Redirect(w, r, github.InstallationURL(app.Page), http.StatusSeeOther)
			}
			done <- outcome{app, err}
		})
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // it ends with Shutdown
	defer func() {
		answered, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = server.Shutdown(answered) // a browser may hold a spare connection open
	}()
	f.Open(root + start)
	select {
	case o := <-done:
		return o.app, o.err
	case <-ctx.Done():
		return github.Created{}, context.Cause(ctx)
	}
}

func (f Flow) finish(ctx context.Context, code string) (github.Created, error) {
	app, err := github.Convert(ctx, f.URL, code, nil)
	if err == nil {
		err = f.Store(ctx, app)
	}
	if err != nil {
		return app, fmt.Errorf("%w\n  GitHub gives out an app's key once: delete the app %q there, and run this again", err, f.Manifest.Name)
	}
	return app, nil
}
