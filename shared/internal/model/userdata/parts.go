package userdata

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/fleetwright/fleetwright/shared/api"
)

const (
	shellType       = "text/x-shellscript"
	cloudConfigType = "text/cloud-config"
	nodeConfigType  = "application/node.eks.aws"
)

// markers lists the first lines by which cloud-init knows a format, longest match first.
var markers = []struct{ prefix, mediaType string }{
	{"#!", shellType},
	{"#cloud-config-archive", "text/cloud-config-archive"},
	{"#cloud-config-jsonp", "text/cloud-config-jsonp"},
	{"#cloud-config", cloudConfigType},
	{"#cloud-boothook", "text/cloud-boothook"},
	{"#include-once", "text/x-include-once-url"},
	{"#include", "text/x-include-url"},
	{"#part-handler", "text/part-handler"},
	{"## template: jinja", "text/jinja2"},
}

var (
	mimeStart = regexp.MustCompile(`^(?i)(MIME-Version|Content-Type):`)
	// After any comments: a key, or a JSON object. No script starts that way.
	yamlStart = regexp.MustCompile(`^(\s*(#.*|---.*)\n)*\s*("?\w+"?:\s|\{\s*"?\w+"?\s*:)`)
	tomlStart = regexp.MustCompile(`^(\s*#.*\n)*\s*(\[+settings[.\]]|settings\.)`)
)

// userParts turns an Amazon Linux class's user data into MIME parts.
func userParts(f api.AMIFamily, user string) (parts []part, warnings []string, err error) {
	text := strings.TrimLeft(user, " \t\n")
	line := lineAt(user, len(user)-len(text))
	if text == "" {
		return nil, nil, nil
	}
	if mimeStart.MatchString(text) {
		return splitMIME(f, text, line)
	}
	for _, m := range markers {
		if strings.HasPrefix(text, m.prefix) {
			return []part{newPart(m.mediaType, text)}, nil, checkBody(f, m.mediaType, text, line)
		}
	}
	switch {
	case yamlStart.MatchString(text):
		// The first line's indentation matters here, so nothing is trimmed.
		return []part{newPart(nodeConfigType, user)}, nil, checkBody(f, nodeConfigType, user, 1)
	case tomlStart.MatchString(text):
		return nil, nil, faultAt(line, fmt.Sprintf("%s cannot read Bottlerocket's TOML settings: write a script, or change the family", f))
	case powershellStart.MatchString(text):
		return nil, nil, faultAt(line, fmt.Sprintf("%s cannot run a Windows script: write a shell script, or change the family", f))
	}
	return []part{newPart(shellType, text)}, []string{"user data has no #! line, without which cloud-init may not run it: start it with #!/bin/bash"}, nil
}

// checkBody refuses YAML that would fail at boot. The body starts at a line of the user data.
func checkBody(f api.AMIFamily, mediaType, body string, line int) error {
	if mediaType != cloudConfigType && mediaType != nodeConfigType {
		return nil
	}
	documents, err := parseYAML(body)
	lineOf := func(inBody int) int { return line + min(max(inBody-1, 0), strings.Count(body, "\n")) }
	if err != nil {
		if located, ok := errors.AsType[*yaml.LoadError](err); ok {
			line = lineOf(located.Mark.Line)
		}
		return faultAt(line, "the "+mediaType+" data is not valid YAML: check the indentation and quotes on this line and the one before")
	}
	if len(documents) > 1 {
		return faultAt(lineOf(documents[1].Line), "a second YAML document starts here, and a part holds one: merge them, or give each its own MIME part")
	}
	root := &yaml.Node{Kind: yaml.MappingNode}
	if len(documents) == 1 {
		root = documents[0]
	}
	switch repeated := repeatedKey(root); {
	case mediaType == cloudConfigType && root.Kind != yaml.MappingNode:
		return faultAt(lineOf(root.Line), "a #cloud-config must be a map: put commands in a list under runcmd, or start a script with #!/bin/bash")
	case mediaType == cloudConfigType:
		return nil
	case repeated != nil:
		return faultAt(lineOf(repeated.Line), "this key repeats an earlier one in the same map: merge the two")
	case topLevel(root, "kind") != "NodeConfig" || !strings.HasPrefix(topLevel(root, "apiVersion"), "node.eks.aws/"):
		return faultAt(line, "this YAML is not a NodeConfig: give it apiVersion: node.eks.aws/v1alpha1 and kind: NodeConfig, or start it with #cloud-config")
	case f == api.AL2:
		return faultAt(line, "AL2 does not read a NodeConfig: use AL2023, or move the settings to spec.kubelet")
	}
	return nil
}

// parseYAML returns the root of each document that is not empty. A Node leaves aliases unexpanded, so they cannot blow up.
func parseYAML(text string) (roots []*yaml.Node, err error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		for _, root := range document.Content {
			if root.ShortTag() != "!!null" {
				roots = append(roots, root)
			}
		}
	}
}

// repeatedKey returns the first key under n that its map already has, or nil.
func repeatedKey(n *yaml.Node) *yaml.Node {
	seen := map[string]bool{}
	for i, child := range n.Content {
		if n.Kind == yaml.MappingNode && i%2 == 0 && child.Kind == yaml.ScalarNode {
			if seen[child.Value] {
				return child
			}
			seen[child.Value] = true
		}
		if key := repeatedKey(child); key != nil {
			return key
		}
	}
	return nil
}

func topLevel(root *yaml.Node, key string) string {
	for i := 0; root.Kind == yaml.MappingNode && i+1 < len(root.Content); i += 2 {
		if root.Content[i].Value == key {
			return root.Content[i+1].Value
		}
	}
	return ""
}
