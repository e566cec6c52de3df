package manual

import (
	"io/fs"
	"os"
	"path"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

const root = "../../../.."

// page is a Markdown file, parsed as GitHub parses it.
type page struct {
	path   string // from the repository's root
	source []byte
	tree   ast.Node
}

func parse(name string, source []byte) page {
	parser := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser()
	return page{name, source, parser.Parse(text.NewReader(source))}
}

// pagesOf returns the Markdown files at the top of a repository and under docs/.
func pagesOf(t *testing.T, repo fs.FS) []page {
	t.Helper()
	var pages []page
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md", "events/*.md"} {
		names, err := fs.Glob(repo, pattern)
		check(t, err)
		for _, name := range names {
			source, err := fs.ReadFile(repo, name)
			check(t, err)
			pages = append(pages, parse(name, source))
		}
	}
	return pages
}

func repository() fs.FS { return os.DirFS(root) }

// resolve returns the path from the repository's root of a file that the page links to.
func (p page) resolve(file string) string {
	if file == "" {
		return p.path
	}
	return path.Join(path.Dir(p.path), file)
}

// nodes returns the descendants of a node that have the type N, in the order of the page.
func nodes[N ast.Node](parent ast.Node) []N {
	var found []N
	for child := parent.FirstChild(); child != nil; child = child.NextSibling() {
		if n, ok := child.(N); ok {
			found = append(found, n)
		}
		found = append(found, nodes[N](child)...)
	}
	return found
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
