// Package runnerlabel reads the label with which a workflow asks for a runner: fleetwright/PROFILE[/KEY=SIZE]...
//
// A runner is registered with its job's one label and no other, so GitHub's matching becomes equality.
// GitHub ignores case in labels, and so does this package.
package runnerlabel

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/resources"
)

// Prefix starts every label of ours.
const Prefix = "fleetwright/"

// maxLength is GitHub's limit.
const maxLength = 256

var keys = map[string]resources.Name{"cpu": resources.CPU, "memory": resources.Memory, "gpu": resources.NvidiaGPU}

var profileName = regexp.MustCompile(`^[a-z0-9][-a-z0-9.]{0,62}$`)

// Label is a valid label.
type Label struct {
	// Text is in lowercase.
	Text    string
	Profile string
	sizes   resources.Vector
}

// Ours reports whether any of a job's labels is meant for Fleetwright.
func Ours(labels []string) bool {
	return slices.ContainsFunc(labels, func(l string) bool { return strings.HasPrefix(strings.ToLower(l), Prefix) })
}

// Parse reads a job's labels. Its error says what to change in the workflow.
func Parse(labels []string) (Label, error) {
	if !Ours(labels) {
		return Label{}, errors.New("no label starts with " + Prefix)
	}
	if slices.ContainsFunc(labels, func(l string) bool { return !strings.EqualFold(l, labels[0]) }) {
		return Label{}, fmt.Errorf("runs-on has %d labels, and a runner has only one: keep the one that starts with %s", len(labels), Prefix)
	}
	text := strings.ToLower(labels[0])
	if len(text) > maxLength {
		return Label{}, fmt.Errorf("the label is longer than GitHub's limit of %d characters: shorten it", maxLength)
	}
	parts := strings.Split(strings.TrimPrefix(text, Prefix), "/")
	if !profileName.MatchString(parts[0]) {
		return Label{}, fmt.Errorf("%.64q is not the name of a profile: write %sPROFILE/cpu=8", parts[0], Prefix)
	}
	label := Label{Text: text, Profile: parts[0]}
	for _, part := range parts[1:] {
		if err := label.setSize(part); err != nil {
			return Label{}, err
		}
	}
	return label, nil
}

var (
	wholeNumber = regexp.MustCompile(`^[1-9][0-9]{0,5}$`)
	byteSize    = regexp.MustCompile(`^([1-9][0-9]{0,5})([mgt])(i?)$`)
)

func (l *Label) setSize(part string) (err error) {
	key, value, _ := strings.Cut(part, "=")
	name, known := keys[key]
	switch m := byteSize.FindStringSubmatch(value); {
	case !known:
		return fmt.Errorf("a label cannot set %.64q: use cpu, memory or gpu, as in %s%s/cpu=8/memory=32Gi", key, Prefix, l.Profile)
	case l.sizes[name] != 0:
		return fmt.Errorf("the label sets %s twice: remove one", key)
	case name == resources.Memory && m != nil:
		value = m[1] + strings.ToUpper(m[2]) + m[3]
	case name == resources.Memory:
		return fmt.Errorf("memory=%.64q is not a size: write a whole number and a unit, such as 32Gi", value)
	case !wholeNumber.MatchString(value):
		return fmt.Errorf("%s=%.64q is not a count: write a whole number above zero", key, value)
	}
	l.sizes[name], err = name.Parse(api.Quantity(value))
	return err
}

// Resources returns the least size of the label's machine. It fails if the label asks for more than the profile allows.
func (l Label) Resources(profile *api.RunnerProfileSpec) (api.Resources, error) {
	size := resources.Of(profile.Resources)
	most := size.Max(resources.Of(profile.MaxResources))
	for name := range resources.Count {
		if l.sizes[name] > most[name] {
			return nil, fmt.Errorf("the label asks for %s %s, and profile %q allows %s: ask for less, or raise its maxResources",
				name, name.Format(l.sizes[name]), l.Profile, name.Format(most[name]))
		}
		if l.sizes[name] > 0 {
			size[name] = l.sizes[name]
		}
	}
	return size.Quantities(), nil
}
