package dump

import (
	"bytes"
	"regexp"
	"strings"
)

// YAML is parsed many times more slowly than JSON. So the fields that no decision reads, which are most of a pod, are dropped by their indentation first.
var unreadFields = setOf(`
	args command configMap containerID dnsPolicy enableServiceLinks env envFrom finalizers hostIP hostIPs image imageID imagePullPolicy imagePullSecrets images
	lastProbeTime lastState lifecycle livenessProbe managedFields message podIP podIPs projected qosClass readinessProbe ready resourceVersion restartCount
	secret securityContext serviceAccount serviceAccountName started startupProbe state terminationMessagePath terminationMessagePolicy user volumeMounts`)

// usersMaps are the fields whose keys users choose, and which may so have any of those names.
var usersMaps = setOf("annotations labels matchLabels nodeSelector selector volumeAttributes")

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// prunable matches the start of an object that has such fields. Karpenter's kinds and ours are left whole.
var prunable = regexp.MustCompile(`^ *apiVersion: (apps/)?v1\n`)

// prune returns an object without its unread fields.
func prune(object []byte) []byte {
	if !prunable.Match(object[:min(len(object), 64)]) {
		return object
	}
	kept := make([]byte, 0, len(object))
	// The lines after a key belong to it while they are indented further. Those of a scalar are text, whatever they look like.
	keyIndent, dropping, copying := 0, false, false
	for line := range bytes.Lines(object) {
		content := bytes.TrimLeft(line, " ")
		indent, isEntry := len(line)-len(content), bytes.HasPrefix(content, []byte("- "))
		belongs := indent > keyIndent || len(content) <= 1 || content[0] == '#'
		switch {
		case dropping && (belongs || isEntry && indent == keyIndent):
		case copying && belongs:
			kept = append(kept, line...)
		default:
			content = bytes.TrimLeft(content, "- ")
			key, value, _ := bytes.Cut(content, []byte(":"))
			keyIndent, dropping = len(line)-len(content), unreadFields[string(key)]
			copying = !dropping && (len(value) > 1 || usersMaps[string(key)])
			if !dropping {
				kept = append(kept, line...)
			} else if isEntry { // the entry's other fields still need its dash
				kept = append(append(kept, line[:keyIndent]...), '\n')
			}
		}
	}
	return kept
}
