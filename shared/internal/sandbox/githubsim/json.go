package githubsim

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"path"
	"strings"
	"time"
)

// object is JSON. Each has every member that GitHub's OpenAPI description requires, which `make conformance` checks.
type object map[string]any

func (o object) with(more object) object {
	maps.Copy(o, more)
	return o
}

// links adds a member NAME_url for each of some names.
func (o object) links(base, names string) object {
	for name := range strings.FieldsSeq(names) {
		o[name+"_url"] = base + "/" + name
	}
	return o
}

// all gives several members one value.
func (o object) all(value any, names string) object {
	for name := range strings.FieldsSeq(names) {
		o[name] = value
	}
	return o
}

func orNull[T comparable](value T) any {
	if value == *new(T) {
		return nil
	}
	return value
}

func timestamp(t time.Time) any {
	if t.IsZero() {
		return nil
	}
	return t.UTC().Format(time.RFC3339)
}

const (
	longAgo = "2020-01-01T00:00:00Z"
	commit  = "0123456789abcdef0123456789abcdef01234567"
)

// entity has what nearly every object starts with.
func (g *GitHub) entity(kind string, id int64) object {
	url := fmt.Sprintf("%s%s/%s/%d", g.URL, APIPath, kind, id)
	return object{"id": id, "node_id": fmt.Sprint(kind, id), "url": url, "html_url": url}
}

func (g *GitHub) ownerJSON(o *owner) object {
	return g.entity("users", o.id).with(object{"login": o.login, "type": "Organization", "site_admin": false, "gravatar_id": ""}).
		links(g.URL, "avatar events followers following gists organizations received_events repos starred subscriptions")
}

func (g *GitHub) repositoryJSON(r *repository) object {
	return g.entity("repositories", r.id).
		with(object{"name": path.Base(r.name), "full_name": r.name, "private": !r.public, "owner": g.ownerJSON(r.owner), "default_branch": "main"}).
		all(nil, "description homepage language license mirror_url").all(longAgo, "created_at updated_at pushed_at").
		all(false, "fork archived disabled has_downloads has_issues has_pages has_projects has_wiki").
		all(0, "forks forks_count open_issues open_issues_count size stargazers_count watchers watchers_count").
		links(g.URL, `archive assignees blobs branches clone collaborators comments commits compare contents contributors deployments downloads
			events forks git git_commits git_refs git_tags hooks issue_comment issue_events issues keys labels languages merges milestones
			notifications pulls releases ssh stargazers statuses subscribers subscription svn tags teams trees`)
}

func (g *GitHub) appJSON() object {
	return g.entity("apps", g.app.id).all(longAgo, "created_at updated_at").with(object{
		"name": g.app.name, "slug": g.app.name, "description": nil, "owner": g.ownerJSON(g.owners[0]),
		"html_url": g.URL + "/github-apps/" + g.app.name, "external_url": g.URL, "permissions": g.app.permissions, "events": g.app.events,
	})
}

func (g *GitHub) hookJSON() object { return object{"url": g.app.hookURL, "content_type": "json"} }

func (g *GitHub) installationJSON(o *owner) object {
	account := g.ownerJSON(o).all(o.login, "name slug").all(longAgo, "created_at updated_at") // described as both a user and an enterprise
	return g.entity("installations", o.id).links(g.URL, "access_tokens repositories").
		all(longAgo, "created_at updated_at").all(nil, "single_file_name suspended_at suspended_by").
		with(object{
			"app_id": g.app.id, "app_slug": g.app.name, "account": account, "target_id": o.id, "target_type": "Organization",
			"repository_selection": "all", "permissions": g.app.permissions, "events": g.app.events,
		})
}

func (g *GitHub) groupJSON(group Group, id int) object {
	visibility := "all"
	if group.Selected != nil {
		visibility = "selected"
	}
	return object{
		"id": id, "name": group.Name, "default": id == 1, "inherited": false,
		"visibility": visibility, "allows_public_repositories": group.AllowPublic,
	}.links(g.URL, "runners")
}

func (r *Runner) json() object {
	labels := []object{}
	for _, label := range r.Labels {
		labels = append(labels, object{"name": label, "type": "custom"})
	}
	status := "offline"
	if r.Online {
		status = "online"
	}
	return object{"id": r.ID, "name": r.Name, "os": "unknown", "status": status, "busy": r.Busy(), "labels": labels}
}

func (g *GitHub) runJSON(r *run) object {
	repository := g.repositoryJSON(r.repository)
	return g.entity("runs", r.id).links(g.URL, "artifacts cancel check_suite jobs logs rerun workflow").
		all(repository, "repository head_repository").all(nil, "head_commit pull_requests").all(longAgo, "created_at updated_at").
		with(object{
			"status": r.status(), "conclusion": orNull(r.conclusion()), "run_attempt": r.attempt, "run_number": r.id, "workflow_id": 1,
			"display_title": "CI", "event": "push", "head_branch": "main", "head_sha": commit, "path": ".github/workflows/ci.yml",
		})
}

func (g *GitHub) jobJSON(j *Job) object {
	job := g.entity("jobs", j.ID).links(g.URL, "check_run run").all(nil, "runner_id runner_name runner_group_id runner_group_name").
		with(object{
			"run_id": j.run.id, "run_attempt": j.Attempt, "workflow_name": cmp.Or(j.run.Name, "CI"), "name": j.name, "labels": j.run.Labels,
			"head_branch": "main", "head_sha": commit, "status": j.Status, "conclusion": orNull(j.Conclusion), "steps": []object{},
			"created_at": timestamp(j.Created), "started_at": timestamp(cmp.Or(j.Started, j.Created)), "completed_at": timestamp(j.Completed),
		})
	if r := j.runner; r != nil {
		group, _ := r.owner.group(r.Group)
		job.with(object{"runner_id": r.ID, "runner_name": r.Name, "runner_group_id": r.Group, "runner_group_name": group.Name})
	}
	return job
}

func (g *GitHub) jobEvent(j *Job) object {
	r := j.run.repository
	event := object{
		"action": j.Status, "workflow_job": g.jobJSON(j), "repository": g.repositoryJSON(r), "sender": g.ownerJSON(r.owner),
		"installation": object{"id": r.owner.id, "node_id": fmt.Sprint("installations", r.owner.id)},
	}
	if j.run.Gated && j.Status != Waiting {
		event["deployment"] = g.entity("deployments", j.ID).links(g.URL, "statuses repository").all(longAgo, "created_at updated_at").
			all(nil, "creator description").with(object{"sha": commit, "ref": "main", "task": "deploy", "environment": "production", "payload": object{}})
	}
	return event
}

func (d *delivery) json() object {
	return object{
		"id": d.id, "guid": d.guid, "delivered_at": timestamp(d.at), "redelivery": false, "duration": 0.01,
		"status": http.StatusText(d.status), "status_code": d.status, "event": "workflow_job", "action": d.action,
		"installation_id": d.repository.owner.id, "repository_id": d.repository.id,
	}
}
