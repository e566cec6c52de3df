package dump

import (
	"bytes"
	"regexp"
)

// YAML is parsed many times more slowly than JSON. So the blocks that no decision reads, which are most of a pod, are dropped by their indentation first.
var unreadBlocks = map[string]bool{
	"args:": true, "command:": true, "env:": true, "envFrom:": true, "lifecycle:": true, "securityContext:": true, "volumeMounts:": true, "projected:": true,
	"livenessProbe:": true, "readinessProbe:": true, "startupProbe:": true, "state:": true, "lastState:": true, "user:": true, "images:": true, "managedFields:": true,
}

// prunable matches the start of an item whose kind has such blocks. Karpenter's kinds and ours are left whole.
var prunable = regexp.MustCompile(`^ *apiVersion: (apps/)?v1\n`)

// prune returns an object without the contents of its unread blocks.
func prune(object []byte) []byte {
	if !prunable.Match(object[:min(len(object), 64)]) {
		return object
	}
	kept := make([]byte, 0, len(object))
	// The lines after a key belong to it while they are indented further. Those of a scalar are text, whatever they look like.
	keyIndent, inScalar, inUnread := 0, false, false
	for line := range bytes.Lines(object) {
		content := bytes.TrimLeft(line, " ")
		indent, isEntry := len(line)-len(content), bytes.HasPrefix(content, []byte("- "))
		belongs := indent > keyIndent || len(content) <= 1 || content[0] == '#'
		switch {
		case inUnread && (belongs || isEntry && indent == keyIndent):
			continue
		case inScalar && belongs:
		default:
			content = bytes.TrimLeft(content, "- ")
			key := bytes.TrimSpace(content)
			keyIndent, inScalar, inUnread = len(line)-len(content), !bytes.HasSuffix(key, []byte(":")), unreadBlocks[string(key)]
		}
		kept = append(kept, line...)
	}
	return kept
}
