package githubsim

import (
	"path"
	"slices"
	"strings"
)

type app struct {
	id            int64
	name, hookURL string
	events        []string
	permissions   map[string]string
	// drafts holds the manifests that browsers have posted, by code.
	drafts map[string]manifest
}

// owner is an organization. Its id is also that of the app's installation on it.
type owner struct {
	id           int64
	login        string
	installed    bool
	repositories []*repository
	groups       []Group
}

type repository struct {
	id     int64
	owner  *owner
	name   string // OWNER/NAME
	public bool
}

// Group is a runner group.
type Group struct {
	Name        string
	AllowPublic bool
	// Selected, if set, names the only repositories that may use it.
	Selected []string
}

func (group Group) admits(r *repository) bool {
	return (group.AllowPublic || !r.public) && (group.Selected == nil || slices.Contains(group.Selected, r.name))
}

// group returns the group with an id, which is its position from 1.
func (o *owner) group(id int64) (Group, bool) {
	if id < 1 || id > int64(len(o.groups)) {
		return Group{}, false
	}
	return o.groups[id-1], true
}

// PutGroup creates or replaces one of an organization's runner groups.
func (g *GitHub) PutGroup(organization string, group Group) {
	defer g.enter()()
	o := g.owner(organization)
	if i := slices.IndexFunc(o.groups, func(old Group) bool { return old.Name == group.Name }); i >= 0 {
		o.groups[i] = group
	} else {
		o.groups = append(o.groups, group)
	}
	g.assign()
}

// Grant sets one of the app's permissions to "read" or "write", or with "" takes it away.
func (g *GitHub) Grant(permission, level string) {
	defer g.enter()()
	if g.app.permissions[permission] = level; level == "" {
		delete(g.app.permissions, permission)
	}
}

func find[T any](all []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(all, match); i >= 0 {
		return all[i]
	}
	return nil
}

// owner returns an organization. One that is new has the app installed.
func (g *GitHub) owner(login string) *owner {
	o := find(g.owners, func(o *owner) bool { return strings.EqualFold(o.login, login) })
	if o == nil {
		o = &owner{id: int64(len(g.owners) + 1), login: login, installed: true, groups: []Group{{Name: "Default"}}}
		g.owners = append(g.owners, o)
	}
	return o
}

func (o *owner) repository(name string) *repository {
	return find(o.repositories, func(r *repository) bool { return strings.EqualFold(r.name, name) })
}

// repository returns a repository, which it makes if need be.
func (g *GitHub) repository(name string) *repository {
	o := g.owner(path.Dir(name))
	if o.repository(name) == nil {
		o.repositories = append(o.repositories, &repository{id: g.nextID(), owner: o, name: name})
	}
	return o.repository(name)
}
