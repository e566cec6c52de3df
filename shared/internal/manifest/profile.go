package manifest

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
	"github.com/fleetwright/fleetwright/shared/internal/model/runnerimage"
	"github.com/fleetwright/fleetwright/shared/internal/model/runnerlabel"
)

const (
	// maxRunners keeps the record of a profile's runners well within one item of the table.
	maxRunners = 2000
	// maxJobTimeout is GitHub's limit on a self-hosted runner's job.
	maxJobTimeout = 5 * 24 * time.Hour
)

// The owner takes no wildcard: anyone who installed the app would be let in.
var repositoryPatterns = strict.Rule{
	Required: true, Max: 500, Pattern: regexp.MustCompile(`^[A-Za-z0-9][-\w]{0,38}/[-\w.*]{1,100}$`),
	Like: "OWNER/NAME, such as acme/api or acme/*; only NAME may hold *",
}

var (
	runnerImages = oneOf(runnerimage.All...)
	runnerLabels = strict.Rule{
		Max: 15, Pattern: regexp.MustCompile(`^[^\s,]([^\n,]{0,98}[^\s,])?$`), Like: "one label of up to 100 characters, with no comma",
	}
)

func checkProfile(root strict.Field, p *api.RunnerProfile) {
	checkMetadata(root.Key("metadata"), api.KindRunnerProfile, &p.Metadata)
	at, spec := root.Key("spec"), &p.Spec
	if spec.NodePool != "" {
		checkName(at.Key("nodePool"), api.KindNodePool, spec.NodePool)
	}
	if list := at.Key("repositories"); list.Kind() == strict.List && len(spec.Repositories) == 0 {
		list.Refuse("is empty", "list those that may cause launches, such as acme/*")
	}
	checkRunnerSizes(at, spec)
	checkRunnerLabels(at.Key("labels"), spec.Labels)
	if price := at.Key("maxHourlyPrice"); price.Set() && spec.MaxHourlyPrice == 0 {
		price.Refuse("must be more than zero", "write "+dollars+", or leave it out for no cap")
	}
	if spec.Scope == api.RepositoryScope && spec.RunnerGroup != "" {
		at.Key("runnerGroup").Refuse("cannot be set beside scope: Repository", "remove it: only an organization has runner groups")
	}
	checkSpan(at.Key("jobTimeout"), spec.JobTimeout, 0)
	if spec.JobTimeout.Value() > maxJobTimeout {
		at.Key("jobTimeout").Refuse(fmt.Sprintf("%s is longer than GitHub lets a job run", spec.JobTimeout), "write 120h or less")
	}
}

func checkRunnerSizes(at strict.Field, spec *api.RunnerProfileSpec) {
	checkDemand(at.Key("resources"), spec.Resources, 1)
	checkDemand(at.Key("maxResources"), spec.MaxResources, 1)
	usual := resources.Of(spec.Resources)
	for key, q := range sorted(spec.MaxResources) {
		name, known := resources.Named(key)
		if most, err := name.Parse(q); known && err == nil && most < usual[name] {
			at.Key("maxResources", key).Refuse(fmt.Sprintf("%s is less than the %s in resources", q, spec.Resources[key]), "raise it, or lower resources")
		}
	}
}

func checkRunnerLabels(list strict.Field, labels []string) {
	for i, label := range labels {
		switch {
		case runnerlabel.Hosted(label):
			list.Index(i).Refuse(fmt.Sprintf("%q is the label of GitHub's own runners, whose jobs these would take", label), "use a label of your own")
		case runnerlabel.NamesProfile([]string{label}):
			list.Index(i).Refuse("starts with "+runnerlabel.Prefix+", which names a profile", "remove it: a job can always name this profile")
		}
	}
	if len(labels) > 0 && !slices.ContainsFunc(labels, runnerlabel.Distinctive) {
		list.Warn("has only labels that every self-hosted runner has, so it serves no job", "add one of your own, and put that in runs-on")
	}
}
