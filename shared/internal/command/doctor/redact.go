package doctor

import (
	"fmt"
	"regexp"
)

// private lists what identifies an account, a person or a network, in the order in which it is replaced.
var private = []struct {
	name    string
	pattern *regexp.Regexp
}{
	{"arn", regexp.MustCompile(`arn:aws[\w-]*:[^\s"'` + "`" + `;)]*[\w*]`)},
	{"url", regexp.MustCompile(`https?://[^\s"'` + "`" + `;)]*\w`)},
	{"email", regexp.MustCompile(`[\w.+-]+@[\w-]+(\.[\w-]+)*\.[A-Za-z]{2,}`)},
	{"host", regexp.MustCompile(`\b(ip(-\d+){4}[\w.-]*\w|ip(-\d+){4}|([A-Za-z0-9-]+\.)+(com|net|org|io|dev|cn|aws|internal|local|corp)\b)`)},
	{"host", regexp.MustCompile(`\blookup [\w.-]+`)}, // a resolver's error, for a name in any domain
	{"address", regexp.MustCompile(`\b\d{1,3}(\.\d{1,3}){3}\b|\[[0-9a-fA-F:]{3,}\]`)},
	{"key", regexp.MustCompile(`\bA[A-Z]{2}A[A-Z0-9]{16,}\b`)},
	{"id", regexp.MustCompile(`\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b`)},
	{"instance", regexp.MustCompile(`\bi-[0-9a-f]{8,17}\b`)},
	{"id", regexp.MustCompile(`\b(ami|cr|eni|fleet|lt|o|sg|snap|subnet|vol|vpc|vpce)-[0-9a-f]{8,17}\b`)},
	// An encoded authorization failure names the caller and the policy to whoever can decode it.
	{"token", regexp.MustCompile(`[\w+/=-]{80,}|\bgh[a-z]_\w{20,}`)},
	{"account", regexp.MustCompile(`\d{12,}|\b\d{4}-\d{4}-\d{4}\b`)},
}

// public holds the names that look private, and are the same for everyone.
var public = regexp.MustCompile(`^((https://)?(api\.)?github\.com|(spot|ec2)\.amazonaws\.com)$`)

// Redact returns results that can be published. Each private value becomes a name such as <arn-1>, the same one
// wherever it occurs. The names that users gave their pools, classes, roles and clusters stay.
func Redact(results []Result) []Result {
	names, counts := map[string]string{}, map[string]int{}
	redact := func(text string) string {
		for _, kind := range private {
			text = kind.pattern.ReplaceAllStringFunc(text, func(value string) string {
				if public.MatchString(value) {
					return value
				}
				if names[value] == "" {
					counts[kind.name]++
					names[value] = fmt.Sprintf("<%s-%d>", kind.name, counts[kind.name])
				}
				return names[value]
			})
		}
		return text
	}
	redacted := make([]Result, len(results))
	for i, r := range results {
		r.Message, r.Fix = redact(r.Message), redact(r.Fix)
		redacted[i] = r
	}
	return redacted
}
