// Package manual reads the README and docs/ for their tests. Its own tests follow each link, and those of package
// commands run each command. docs/internals/contributing.md says how to write a page for them.
package manual

import (
	"io/fs"
	"path"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

// Page is a Markdown file, parsed as GitHub parses it.
type Page struct {
	// Path is from the repository's root.
	Path   string
	Source []byte
	tree   ast.Node
}

// Pages returns a repository's Markdown files for users.
func Pages(repo fs.FS) ([]Page, error) {
	parser := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser()
	var pages []Page
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md", "events/*.md"} {
		names, err := fs.Glob(repo, pattern)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			source, err := fs.ReadFile(repo, name)
			if err != nil {
				return nil, err
			}
			pages = append(pages, Page{name, source, parser.Parse(text.NewReader(source))})
		}
	}
	return pages, nil
}

// Blocks returns the text of each fenced code block in a language.
func (p Page) Blocks(language string) []string {
	var blocks []string
	for _, block := range nodes[*ast.FencedCodeBlock](p.tree) {
		if string(block.Language(p.Source)) == language {
			blocks = append(blocks, string(block.Lines().Value(p.Source)))
		}
	}
	return blocks
}

// resolve returns the path from the repository's root of a file that the page links to.
func (p Page) resolve(file string) string {
	if file == "" {
		return p.Path
	}
	return path.Join(path.Dir(p.Path), file)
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
