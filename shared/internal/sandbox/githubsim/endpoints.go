package githubsim

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"
)

func (g *GitHub) route() {
	g.mux = http.NewServeMux()
	g.mux.HandleFunc("POST /organizations/{org}/settings/apps/new", g.draftApp)
	g.mux.HandleFunc("GET /github-apps/{app}/installations/new", g.installApp)
	g.handle("POST /app-manifests/{code}/conversions", anyone, g.convertManifest)

	g.handle("GET /app", theApp, func(call) reply { return ok(g.appJSON()) })
	g.handle("GET /app/hook/config", theApp, func(call) reply { return ok(g.hookJSON()) })
	g.handle("PATCH /app/hook/config", theApp, g.updateHook)
	g.handle("GET /app/hook/deliveries", theApp, g.listDeliveries)
	g.handle("GET /app/hook/deliveries/{id}", theApp, g.getDelivery)
	g.handle("GET /app/installations", theApp, func(c call) reply {
		return ok(page(c, only(g.owners, func(o *owner) bool { return o.installed }), g.installationJSON))
	})
	g.handle("POST /app/installations/{id}/access_tokens", theApp, g.createToken)
	g.handle("GET /installation/repositories", "metadata", func(c call) reply {
		return counted(c, "repositories", c.owner.repositories, g.repositoryJSON)
	})

	for scope, permission := range map[string]string{"/orgs/{org}": "organization_self_hosted_runners", "/repos/{owner}/{repo}": "administration"} {
		g.handle("POST "+scope+"/actions/runners/generate-jitconfig", permission, g.createRunner)
		g.handle("GET "+scope+"/actions/runners", permission, g.listRunners)
		g.handle("GET "+scope+"/actions/runners/downloads", permission, g.listDownloads)
		g.handle("DELETE "+scope+"/actions/runners/{id}", permission, g.deleteRunner)
	}
	g.handle("GET /orgs/{org}/actions/runner-groups", "organization_self_hosted_runners", g.listGroups)
	g.handle("GET /orgs/{org}/actions/runner-groups/{id}/repositories", "organization_self_hosted_runners", g.listGroupRepositories)

	const actions = "/repos/{owner}/{repo}/actions"
	g.handle("GET "+actions+"/jobs/{id}", "actions", g.getJob)
	g.handle("GET "+actions+"/runs", "actions", g.listRuns)
	g.handle("GET "+actions+"/runs/{id}", "actions", g.withRun(func(_ call, r *run) reply { return ok(g.runJSON(r)) }))
	g.handle("GET "+actions+"/runs/{id}/jobs", "actions", g.withRun(func(c call, r *run) reply { return counted(c, "jobs", r.jobs, g.jobJSON) }))
	g.handle("POST "+actions+"/runs/{id}/rerun-failed-jobs", "actions", g.withRun(g.rerun))
}

func (g *GitHub) updateHook(c call) reply {
	in := struct{ URL string }{g.app.hookURL}
	if json.NewDecoder(c.Body).Decode(&in) != nil {
		return problem(http.StatusBadRequest, "Problems parsing JSON")
	}
	g.app.hookURL = in.URL
	return ok(g.hookJSON())
}

func (g *GitHub) listDeliveries(c call) reply {
	query := c.URL.Query()
	cursor, _ := strconv.ParseInt(query.Get("cursor"), 10, 64)
	listed := []object{}
	for _, d := range slices.Backward(g.deliveries) {
		if status := query.Get("status"); cursor > 0 && d.id > cursor || status != "" && d.failed() != (status == "failure") {
			continue
		}
		if len(listed) == c.pageSize() {
			c.linkNext("cursor", d.id)
			break
		}
		listed = append(listed, d.json())
	}
	return ok(listed)
}

func (g *GitHub) getDelivery(c call) reply {
	id := c.id()
	d := find(g.deliveries, func(d *delivery) bool { return d.id == id })
	if d == nil {
		return notFound
	}
	return ok(d.json().with(object{
		"request":  object{"headers": object{"X-GitHub-Event": "workflow_job"}, "payload": d.payload},
		"response": object{"headers": nil, "payload": nil},
	}))
}

func (g *GitHub) createToken(c call) reply {
	o := find(g.owners, func(o *owner) bool { return o.id == c.id() && o.installed })
	if o == nil {
		return notFound
	}
	text, expires := fmt.Sprintf("ghs_%d_%x", g.nextID(), g.random.Uint64()), time.Now().Add(tokenLife)
	g.tokens[text] = token{o, expires}
	return reply{http.StatusCreated, object{"token": text, "expires_at": timestamp(expires)}}
}

func (c call) scope() string {
	if c.repository != nil {
		return c.repository.name
	}
	return c.owner.login
}

func (g *GitHub) runnersOf(c call) []*Runner {
	return only(g.runners, func(r *Runner) bool { return r.Scope == c.scope() })
}

func (g *GitHub) createRunner(c call) reply {
	var in struct {
		Name   string
		Group  int64 `json:"runner_group_id"`
		Labels []string
	}
	if json.NewDecoder(c.Body).Decode(&in) != nil || in.Name == "" || len(in.Labels) == 0 || len(in.Labels) > 100 {
		return problem(http.StatusUnprocessableEntity, "Invalid request")
	}
	if _, exists := c.owner.group(in.Group); !exists {
		return notFound
	}
	if find(g.runnersOf(c), func(r *Runner) bool { return r.Name == in.Name }) != nil {
		return problem(http.StatusConflict, "Already exists - A runner with the name "+in.Name+" already exists.")
	}
	r := &Runner{Name: in.Name, Labels: in.Labels, Scope: c.scope(), Group: in.Group, owner: c.owner}
	g.register(r)
	return reply{http.StatusCreated, object{"runner": r.json(), "encoded_jit_config": r.secret}}
}

func (g *GitHub) listRunners(c call) reply {
	name := c.URL.Query().Get("name")
	return counted(c, "runners", only(g.runnersOf(c), func(r *Runner) bool { return name == "" || r.Name == name }), (*Runner).json)
}

// listDownloads names files that are not served: the simulated machines run no program.
func (g *GitHub) listDownloads(call) reply {
	var listed []object
	for _, platform := range [][2]string{{"osx", "x64"}, {"linux", "x64"}, {"linux", "arm"}, {"linux", "arm64"}, {"win", "x64"}} {
		name := fmt.Sprintf("actions-runner-%s-%s-2.330.0.tar.gz", platform[0], platform[1])
		listed = append(listed, object{
			"os": platform[0], "architecture": platform[1], "filename": name,
			"download_url": g.URL + "/downloads/" + name, "sha256_checksum": fmt.Sprintf("%x", sha256.Sum256([]byte(name))),
		})
	}
	return ok(listed)
}

func (g *GitHub) deleteRunner(c call) reply {
	switch r := find(g.runnersOf(c), func(r *Runner) bool { return r.ID == c.id() }); {
	case r == nil:
		return notFound
	case r.Busy():
		return problem(http.StatusUnprocessableEntity, fmt.Sprintf("Bad request - Runner %q is still running a job", r.Name))
	default:
		if r.job != nil {
			g.stats.RemovedBusy++
		}
		g.remove(r)
		return reply{status: http.StatusNoContent}
	}
}

func (g *GitHub) listGroups(c call) reply {
	return counted(c, "runner_groups", c.owner.groups, func(group Group) object {
		return g.groupJSON(group, 1+slices.IndexFunc(c.owner.groups, func(other Group) bool { return other.Name == group.Name }))
	})
}

func (g *GitHub) listGroupRepositories(c call) reply {
	group, exists := c.owner.group(c.id())
	if !exists {
		return notFound
	}
	selected := only(c.owner.repositories, func(r *repository) bool { return slices.Contains(group.Selected, r.name) })
	return counted(c, "repositories", selected, g.repositoryJSON)
}

func (g *GitHub) getJob(c call) reply {
	if j := g.job(c.id()); j != nil && j.run.repository == c.repository {
		return ok(g.jobJSON(j))
	}
	return notFound
}

func (g *GitHub) listRuns(c call) reply {
	status := Status(c.URL.Query().Get("status"))
	runs := only(g.runs, func(r *run) bool { return r.repository == c.repository && (status == "" || r.status() == status) })
	slices.Reverse(runs)
	return counted(c, "workflow_runs", runs, g.runJSON)
}

func (g *GitHub) withRun(serve func(call, *run) reply) func(call) reply {
	return func(c call) reply {
		if r := find(g.runs, func(r *run) bool { return r.id == c.id() && r.repository == c.repository }); r != nil {
			return serve(c, r)
		}
		return notFound
	}
}

func (g *GitHub) rerun(_ call, r *run) reply {
	if r.status() != Completed || r.conclusion() == "success" {
		return problem(http.StatusForbidden, "This workflow run cannot be retried")
	}
	g.rerunFailed(r)
	return reply{http.StatusCreated, object{}}
}
