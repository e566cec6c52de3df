package faultsim

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/test/testenv"
)

// trace is all that happened in a seed. Few are ever read, so bodies are summarised only then.
type trace []entry

type entry struct {
	at   time.Time
	text string
	body string
	call *awssim.Call
}

func (w *world) log(format string, args ...any) { w.logBody("", format, args...) }

func (w *world) logBody(body, format string, args ...any) {
	if w.violation == nil {
		w.trace = append(w.trace, entry{at: time.Now(), text: fmt.Sprintf(format, args...), body: body})
	}
}

func (w *world) logCall(caller string, c awssim.Call, status int) {
	w.trace = append(w.trace, entry{at: time.Now(), text: fmt.Sprintf("%s %s %d", caller, c.Action, status), call: &c})
}

var (
	boilerplate = regexp.MustCompile(`"(apiVersion|version|id|source|account|region|time|subnetSelectorTerms|securityGroupSelectorTerms)":("[^"]*"|\[[^]]*]),|"resources":\[[^]]*],|"`)
	sortKey     = regexp.MustCompile(`"sk":{"S":"([^"]*)"`)
	notable     = regexp.MustCompile(`(?:^| )(DryRun|\S*TotalTargetCapacity|InstanceId\.\d+|ResourceId\.\d+|Tag\.\d+\.Value|LaunchTemplate(Id|Name)|InstanceProfileName)=\S*`)
)

func (e entry) String() string {
	about := boilerplate.ReplaceAllString(strings.ReplaceAll(e.body, "\n", " "), "")
	if e.call != nil && e.call.Service == "dynamodb" {
		for _, key := range sortKey.FindAllSubmatch(e.call.Body, -1) {
			about += fmt.Sprintf("%.30s ", key[1])
		}
	} else if e.call != nil {
		form, _ := url.QueryUnescape(strings.ReplaceAll(string(e.call.Body), "&", " ")) // not a form: nothing to show
		about = strings.Join(notable.FindAllString(form, -1), "")
	}
	return fmt.Sprintf("%9.3fs %s %s", e.at.Sub(testenv.Epoch).Seconds(), e.text, about)
}

func (t trace) String() string {
	var text strings.Builder
	for _, e := range t {
		fmt.Fprintln(&text, e)
	}
	return text.String()
}
