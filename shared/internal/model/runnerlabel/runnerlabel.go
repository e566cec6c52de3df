// Package runnerlabel reads a job's runs-on. That either names a profile, as fleetwright/PROFILE[/KEY=VALUE]...,
// or lists labels that a profile has. GitHub ignores case in labels, and so does this package.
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

// Prefix starts the label that names a profile.
const Prefix = "fleetwright/"

// maxLength is GitHub's limit.
const maxLength = 256

var (
	profileName = regexp.MustCompile(`^[a-z0-9][-a-z0-9.]{0,62}$`)
	hosted      = regexp.MustCompile(`^(?i)(ubuntu|windows|macos)-(latest|slim|\d+(\.\d+)?)(-(arm|arm64|intel|large|xlarge|vs\d+))*$`)
	// defaults are the labels that GitHub gives to everybody's self-hosted runners, so they say nothing of whose a job is.
	defaults = []string{"self-hosted", "linux", "windows", "macos", "x64", "arm", "arm64"}
	// architectures maps those of them that choose a machine to Kubernetes' names.
	architectures = map[string]string{"x64": "amd64", "arm64": "arm64"}
)

// Hosted reports whether a label is that of one of GitHub's own machines, such as ubuntu-latest.
func Hosted(label string) bool { return hosted.MatchString(label) }

// Distinctive reports whether a label can tell one fleet's jobs from another's.
func Distinctive(label string) bool {
	return !Hosted(label) && !slices.Contains(defaults, strings.ToLower(label))
}

// NamesProfile reports whether one of a job's labels starts with Prefix.
func NamesProfile(labels []string) bool { return slices.ContainsFunc(labels, hasPrefix) }

func hasPrefix(label string) bool { return strings.HasPrefix(strings.ToLower(label), Prefix) }

// MayBeOurs reports whether some profile could serve a job, or should say why it does not.
func MayBeOurs(labels []string) bool {
	return NamesProfile(labels) || slices.ContainsFunc(labels, Distinctive) && !slices.ContainsFunc(labels, Hosted)
}

// Lists reports whether a profile's labels serve a job that names no profile.
func Lists(profile *api.RunnerProfileSpec, labels []string) bool {
	return slices.ContainsFunc(labels, Distinctive) && !slices.ContainsFunc(labels, func(l string) bool { return !has(profile, l) })
}

func has(profile *api.RunnerProfileSpec, label string) bool {
	return slices.ContainsFunc(profile.Labels, func(own string) bool { return strings.EqualFold(own, label) })
}

// RunsOn is a job's labels, read.
type RunsOn struct {
	// Profile is the one that a label names, if any does.
	Profile string
	// labels are in lowercase, sorted and distinct.
	labels []string
	sizes  resources.Vector
	arch   string
	// archInName is set if the label that names the profile says which architecture.
	archInName bool
	spot       *bool
}

// String joins the labels with commas, which none that a profile serves can hold. Split undoes it.
func (r RunsOn) String() string { return strings.Join(r.labels, ",") }

// Split returns the labels of a RunsOn's String.
func Split(text string) []string { return strings.Split(text, ",") }

// Parse reads a job's labels. Its error says what to change in the workflow.
func Parse(labels []string) (r RunsOn, _ error) {
	for _, label := range labels {
		r.labels = append(r.labels, strings.ToLower(label))
	}
	slices.Sort(r.labels)
	r.labels = slices.Compact(r.labels)
	for _, label := range r.labels {
		var err error
		if arch, ok := architectures[label]; ok {
			err = r.setArch(arch)
		} else if hasPrefix(label) {
			err = r.setProfile(label)
		}
		if err != nil {
			return RunsOn{}, err
		}
	}
	return r, nil
}

func (r *RunsOn) setProfile(label string) error {
	parts := strings.Split(strings.TrimPrefix(label, Prefix), "/")
	switch {
	case r.Profile != "":
		return fmt.Errorf("runs-on has two labels that start with %s: keep one", Prefix)
	case len(label) > maxLength:
		return fmt.Errorf("the label is longer than GitHub's limit of %d characters: shorten it", maxLength)
	case !profileName.MatchString(parts[0]):
		return fmt.Errorf("%.64q is not the name of a profile: write %sPROFILE/cpu=8", parts[0], Prefix)
	}
	r.Profile = parts[0]
	seen := map[string]bool{}
	for _, part := range parts[1:] {
		key, value, _ := strings.Cut(part, "=")
		if seen[key] {
			return fmt.Errorf("the label sets %s twice: remove one", key)
		}
		seen[key] = true
		if err := r.set(key, value); err != nil {
			return err
		}
	}
	return nil
}

func (r *RunsOn) set(key, value string) error {
	switch key {
	case "cpu":
		return r.setCount(resources.CPU, key, value)
	case "gpu":
		return r.setCount(resources.NvidiaGPU, key, value)
	case "memory":
		return r.setBytes(resources.Memory, key, value)
	case "disk":
		return r.setBytes(resources.Storage, key, value)
	case "arch":
		if value == "x64" {
			value = "amd64"
		}
		if value != "amd64" && value != "arm64" {
			return fmt.Errorf("arch=%.64q is not an architecture: write amd64 or arm64", value)
		}
		r.archInName = true
		return r.setArch(value)
	case "spot":
		if value != "true" && value != "false" {
			return fmt.Errorf("spot=%.64q is neither true nor false: write one of them", value)
		}
		r.spot = new(value == "true")
		return nil
	}
	return fmt.Errorf("a label cannot set %.64q: use cpu, memory, gpu, disk, arch or spot, as in %s%s/cpu=8/memory=32Gi", key, Prefix, r.Profile)
}

func (r *RunsOn) setArch(arch string) error {
	if r.arch != "" && r.arch != arch {
		return errors.New("runs-on asks for both x64 and arm64: keep one")
	}
	r.arch = arch
	return nil
}

var (
	wholeNumber = regexp.MustCompile(`^[1-9][0-9]{0,5}$`)
	byteSize    = regexp.MustCompile(`^([1-9][0-9]{0,5})([mgt])(i?)$`)
)

func (r *RunsOn) setCount(name resources.Name, key, value string) (err error) {
	if !wholeNumber.MatchString(value) {
		return fmt.Errorf("%s=%.64q is not a count: write a whole number above zero", key, value)
	}
	r.sizes[name], err = name.Parse(api.Quantity(value))
	return err
}

func (r *RunsOn) setBytes(name resources.Name, key, value string) (err error) {
	m := byteSize.FindStringSubmatch(value)
	if m == nil {
		return fmt.Errorf("%s=%.64q is not a size: write a whole number and a unit, such as 32Gi", key, value)
	}
	r.sizes[name], err = name.Parse(api.Quantity(m[1] + strings.ToUpper(m[2]) + m[3]))
	return err
}

// Check says which label a runner of the profile would lack. Beside the label that names
// the profile, a job may have the profile's own, and those that every Linux runner has.
func (r RunsOn) Check(profile *api.RunnerProfileSpec) error {
	for _, label := range r.labels {
		everywhere := label == "self-hosted" || label == "linux" || architectures[label] != ""
		if !hasPrefix(label) && !has(profile, label) && (r.Profile == "" || !everywhere) {
			return fmt.Errorf("the profile has no label %.64q: remove it from runs-on, or add it to spec.labels", label)
		}
	}
	return nil
}
