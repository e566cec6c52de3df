package githubsim

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"unicode/utf8"
)

// maxAppName is GitHub's limit.
const maxAppName = 34

type manifest struct {
	Name, URL   string
	Hook        struct{ URL string } `json:"hook_attributes"`
	RedirectURL string               `json:"redirect_url"`
	Events      []string             `json:"default_events"`
	Permissions map[string]string    `json:"default_permissions"`
}

// draftApp takes a manifest as if its user had pressed "Create GitHub App".
func (g *GitHub) draftApp(w http.ResponseWriter, r *http.Request) {
	defer g.enter()()
	var m manifest
	if json.Unmarshal([]byte(r.FormValue("manifest")), &m) != nil || m.URL == "" || m.Hook.URL == "" || m.RedirectURL == "" ||
		utf8.RuneCountInString(m.Name) > maxAppName {
		http.Error(w, "Invalid GitHub App configuration", http.StatusUnprocessableEntity)
		return
	}
	code := fmt.Sprintf("%016x", g.random.Uint64())
	g.app.drafts = map[string]manifest{code: m}
	http.Redirect(w, r, m.RedirectURL+"?"+url.Values{"code": {code}, "state": {r.URL.Query().Get("state")}}.Encode(), http.StatusFound)
}

// convertManifest replaces the one app with a new one, which is installed nowhere.
func (g *GitHub) convertManifest(c call) reply {
	m, drafted := g.app.drafts[c.PathValue("code")]
	if !drafted {
		return notFound
	}
	g.app = app{id: g.app.id + 1, name: m.Name, hookURL: m.Hook.URL, events: m.Events, permissions: m.Permissions}
	clear(g.tokens)
	for _, o := range g.owners {
		o.installed = false
	}
	secrets := object{"client_id": "Iv1.sandbox", "client_secret": "unused", "webhook_secret": WebhookSecret, "pem": PrivateKey()}
	return reply{http.StatusCreated, g.appJSON().with(secrets)}
}

// installApp acts as if its user had pressed "Install" for every organization.
func (g *GitHub) installApp(w http.ResponseWriter, _ *http.Request) {
	defer g.enter()()
	for _, o := range g.owners {
		o.installed = true
	}
	fmt.Fprintln(w, "The app is installed.")
}
