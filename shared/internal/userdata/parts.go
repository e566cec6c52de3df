package userdata

import (
	"errors"
	"fmt"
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
	// A Node leaves aliases unexpanded, so they cannot blow up.
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(body), &document); err != nil {
		if located, ok := errors.AsType[*yaml.LoadError](err); ok {
			line += min(max(located.Mark.Line-1, 0), strings.Count(body, "\n"))
		}
		return faultAt(line, "the "+mediaType+" data is not valid YAML: check the indentation and quotes on this line and the one before")
	}
	switch {
	case mediaType == cloudConfigType:
		return nil
	case topLevel(&document, "kind") != "NodeConfig" || !strings.HasPrefix(topLevel(&document, "apiVersion"), "node.eks.aws/"):
		return faultAt(line, "this YAML is not a NodeConfig: give it apiVersion: node.eks.aws/v1alpha1 and kind: NodeConfig, or start it with #cloud-config")
	case f == api.AL2:
		return faultAt(line, "AL2 does not read a NodeConfig: use AL2023, or move the settings to spec.kubelet")
	}
	return nil
}

func topLevel(document *yaml.Node, key string) string {
	for _, root := range document.Content {
		for i := 0; root.Kind == yaml.MappingNode && i+1 < len(root.Content); i += 2 {
			if root.Content[i].Value == key {
				return root.Content[i+1].Value
			}
		}
	}
	return ""
}
