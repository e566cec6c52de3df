package github

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	gh "github.com/google/go-github/v93/github"

	"github.com/fleetwright/fleetwright/shared/api"
)

// Permissions maps the names of an app's permissions to "read" or "write".
type Permissions map[string]string

// PermissionsFor returns the least that an app needs to serve a profile.
func PermissionsFor(profile *api.RunnerProfileSpec) Permissions {
	p := Permissions{"metadata": "read", "actions": "read"}
	if profile.RerunInterrupted {
		p["actions"] = "write"
	}
	if profile.Scope == api.RepositoryScope {
		p["administration"] = "write"
	} else {
		p["organization_self_hosted_runners"] = "write"
	}
	return p
}

// Manifest describes an app to create. A browser posts its JSON to CreationURL, in the form field "manifest".
type Manifest struct {
	Name        string      `json:"name"`
	Homepage    string      `json:"url"`
	Hook        Hook        `json:"hook_attributes"`
	RedirectURL string      `json:"redirect_url"`
	Public      bool        `json:"public"`
	Events      []string    `json:"default_events"`
	Permissions Permissions `json:"default_permissions"`
}

// Hook is where an app's events go.
type Hook struct {
	URL string `json:"url"`
}

// CreationURL returns the page that creates an app for an organization or, with none, for the user. GitHub hands state back.
func CreationURL(web, organization, state string) string {
	page := strings.TrimRight(web, "/")
	if organization != "" {
		page += "/organizations/" + url.PathEscape(organization)
	}
	return page + "/settings/apps/new?state=" + url.QueryEscape(state)
}

// Created is a new app. GitHub gives out its secrets once.
type Created struct {
	Credentials   Credentials
	WebhookSecret string
	// Page is the app's own on GitHub.
	Page string
}

// Convert exchanges the code with which GitHub has redirected the browser. A nil transport is the network.
func Convert(ctx context.Context, web, code string, transport http.RoundTripper) (Created, error) {
	client, err := newClient(web, cmp.Or(transport, http.DefaultTransport))
	if err != nil {
		return Created{}, err
	}
	app, _, err := client.Apps.CompleteAppManifest(ctx, url.PathEscape(code))
	if err != nil {
		return Created{}, fmt.Errorf("fetching the new app's key: %w", translate(err))
	}
	return Created{Credentials{web, app.GetID(), app.GetPEM()}, app.GetWebhookSecret(), app.GetHTMLURL()}, nil
}

// InstallationURL returns the page that installs the app whose own page is given.
func InstallationURL(page string) string { return page + "/installations/new" }

// SetWebhookURL says where the app's events go from now on.
func (a *App) SetWebhookURL(ctx context.Context, to string) error {
	_, _, err := a.self.Apps.UpdateHookConfig(ctx, gh.HookConfig{URL: &to})
	return translate(err)
}
