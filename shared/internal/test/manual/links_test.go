package manual

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"github.com/yuin/goldmark/ast"
)

func repository() fs.FS { return os.DirFS("../../../..") }

func pagesOf(t *testing.T, repo fs.FS) []Page {
	pages, err := Pages(repo)
	check(t, err)
	return pages
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// links returns the targets of a page's links and images, except those on the web.
func (p Page) links() []string {
	var targets []string
	for _, link := range nodes[*ast.Link](p.tree) {
		targets = append(targets, string(link.Destination))
	}
	for _, image := range nodes[*ast.Image](p.tree) {
		targets = append(targets, string(image.Destination))
	}
	return slices.DeleteFunc(targets, func(target string) bool { return strings.Contains(target, "://") })
}

var notInAnchors = regexp.MustCompile(`[^\pL\pN_ -]`)

// anchors returns the names that GitHub gives to a page's headings.
func (p Page) anchors() []string {
	var anchors []string
	seen := map[string]int{}
	for _, heading := range nodes[*ast.Heading](p.tree) {
		var title []byte
		for _, part := range nodes[*ast.Text](heading) {
			title = append(title, part.Value(p.Source)...)
		}
		name := strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(string(title)), ""), " ", "-")
		if seen[name]++; seen[name] > 1 {
			name = fmt.Sprintf("%s-%d", name, seen[name]-1)
		}
		anchors = append(anchors, name)
	}
	return anchors
}

// brokenLinks also returns the number of links that it followed.
func brokenLinks(t *testing.T, repo fs.FS) (broken []string, followed int) {
	pages := pagesOf(t, repo)
	anchors := map[string][]string{}
	for _, p := range pages {
		anchors[p.Path] = p.anchors()
	}
	for _, p := range pages {
		for _, link := range p.links() {
			followed++
			file, anchor, _ := strings.Cut(link, "#")
			if _, err := fs.Stat(repo, p.resolve(file)); err != nil {
				broken = append(broken, p.Path+": "+link+": no such file")
			} else if anchor != "" && !slices.Contains(anchors[p.resolve(file)], anchor) {
				broken = append(broken, p.Path+": "+link+": no such heading")
			}
		}
	}
	return broken, followed
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	broken, followed := brokenLinks(t, repository())
	if len(broken) > 0 || followed < 100 {
		t.Errorf("of %d links, these are broken:\n%s", followed, strings.Join(broken, "\n"))
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	broken, _ := brokenLinks(t, fstest.MapFS{
		"README.md": {Data: []byte("[a](docs/a.md#plan-and-drift) [b](docs/a.md#plan-and-drift-1) [c](docs/a.md#in-code) ![d](docs/d.png) `[e](e.md)`")},
		"docs/a.md": {Data: []byte("# `plan`, and drift\n# Plan and drift\n```\n# In code\n```\n\n| x |\n|---|\n| [f](../README.md) [g](#g) |")},
	})
	want := []string{"README.md: docs/a.md#in-code: no such heading", "README.md: docs/d.png: no such file", "docs/a.md: #g: no such heading"}
	if diff := cmp.Diff(want, broken); diff != "" {
		t.Error(diff)
	}
}

func TestTheIndexListsEveryPage(t *testing.T) {
	pages := pagesOf(t, repository())
	index := pages[slices.IndexFunc(pages, func(p Page) bool { return p.Path == "docs/README.md" })]
	for _, p := range pages {
		listed := slices.ContainsFunc(index.links(), func(link string) bool { return index.resolve(link) == p.Path })
		if !listed && p.Path != index.Path && strings.HasPrefix(p.Path, "docs/") {
			t.Errorf("add %s to %s", p.Path, index.Path)
		}
	}
}

// Messages, comments and scripts name pages by their path from the root.
func TestEveryPageThatTheCodeNamesExists(t *testing.T) {
	mention := regexp.MustCompile(`docs/[a-z/-]+\.(md|svg|png)`)
	repo, found := repository(), 0
	check(t, fs.WalkDir(repo, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", ".tools", "node_modules", "build", "dist", "cdk.out", "manual"}, entry.Name()):
			return fs.SkipDir
		case name != "Makefile" && !slices.Contains([]string{".go", ".sh", ".tf", ".yaml"}, path.Ext(name)):
			return nil
		}
		source, err := fs.ReadFile(repo, name)
		for _, target := range mention.FindAll(source, -1) {
			found++
			if _, err := fs.Stat(repo, string(target)); err != nil {
				t.Errorf("%s names %s, which does not exist", name, target)
			}
		}
		return err
	}))
	if found == 0 {
		t.Error("no file names a page")
	}
}
