package resolve_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/account"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

func TestAnAliasGivesEachKindOfHardwareItsImage(t *testing.T) {
	for _, tc := range []struct {
		alias, arch, device, want string
	}{
		{"al2023@latest", "amd64", "", "al2023-x86_64-standard-1.35-v20250915"},
		{"al2023@latest", "arm64", requirement.GPUCount, "al2023-arm64-nvidia-1.35-v20250915"},
		{"al2023@v20240807", "amd64", requirement.AcceleratorCount, "al2023-x86_64-neuron-1.35-v20240807"},
		{"bottlerocket@latest", "amd64", requirement.AcceleratorCount, "aws-k8s-1.35-x86_64-v1.47.0"},
		{"bottlerocket@v1.39.1", "arm64", requirement.GPUCount, "aws-k8s-1.35-nvidia-aarch64-v1.39.1"},
		{"windows2022@latest", "amd64", "", "Windows_Server-2022"},
	} {
		simulate(t, func(t *testing.T, w *world) {
			w.images("", api.AMISelectorTerm{Alias: tc.alias})
			w.resolveReady()
			labels := requirement.Labels{requirement.Arch: tc.arch, tc.device: "1", requirement.OS: "windows", requirement.WindowsBuild: "10.0.20348"}
			matching := slices.DeleteFunc(w.class.Status.AMIs, func(a api.AMI) bool { return !requirement.Set(a.Requirements).Matches(labels) })
			if len(matching) != 1 || !strings.Contains(matching[0].Name, tc.want) {
				t.Errorf("%+v got %+v", tc, matching)
			}
		})
	}
}

func TestImageTerms(t *testing.T) {
	const stranger = "999999999999"
	for _, tc := range []struct {
		name string
		term api.AMISelectorTerm
		age  api.Duration
		want []string
	}{
		{"the newest for each architecture that is not deprecated", api.AMISelectorTerm{Name: "ci-*"}, "", []string{"ci-2", "ci-arm"}},
		{"a lone deprecated image is used", api.AMISelectorTerm{Name: "ci-3"}, "", []string{"ci-3"}},
		{"a stranger's only with the owner named", api.AMISelectorTerm{Name: "ci-*", Owner: stranger}, "", []string{"ci-9"}},
		{"by tag", api.AMISelectorTerm{Tags: map[string]string{"stable": "*"}, Owner: "self"}, "", []string{"ci-1"}},
		{"by parameter", api.AMISelectorTerm{SSMParameter: "/ci"}, "", []string{"ci-1"}},
		{"by a parameter's ARN", api.AMISelectorTerm{SSMParameter: "arn:aws:ssm:us-east-1:123456789012:parameter/ci"}, "", []string{"ci-1"}},
		{"the newest that is old enough", api.AMISelectorTerm{Name: "ci-*"}, "168h", []string{"ci-1", "ci-arm"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				ago := func(days time.Duration) time.Time { return time.Now().Add(-days * day) }
				w.SSM.Put("/ci", w.EC2.AddImage(ec2sim.Image{Name: "ci-1", Created: ago(10), Tags: ec2sim.Tags{"stable": "yes"}}))
				for _, image := range []ec2sim.Image{
					{Name: "ci-2", Created: ago(5)}, {Name: "ci-3", Created: ago(2), Deprecated: ago(1)}, {Name: "ci-4", State: "pending"},
					{Name: "ci-arm", Created: ago(20), Architecture: "arm64"}, {Name: "ci-mac", Architecture: "arm64_mac"}, {Name: "ci-9", Owner: stranger},
				} {
					w.EC2.AddImage(image)
				}
				w.deployment.Cluster, w.spec.AMIMinimumAge = "", tc.age
				w.images(api.Custom, tc.term)
				w.resolveReady()
				if got := w.imageNames(); !slices.Equal(got, tc.want) || w.class.Status.AMIs[0].Deprecated != (got[0] == "ci-3") {
					t.Errorf("got %+v, want %v", w.class.Status.AMIs, tc.want)
				}
			})
		})
	}
}

func (w *world) publish(version string) []string {
	ids, err := w.PublishImages("al2023", version)
	if err != nil {
		w.t.Fatal(err)
	}
	return ids
}

func TestAnAliasKeepsItsLastImageUntilTheNewOneIsOldEnough(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.spec.AMIMinimumAge = "72h"
		w.resolveReady()
		old := w.class.Status.AMIs
		w.publish("v20270101")
		for range 3 {
			w.class.Generation++
			w.resolveReady()
			if diff := cmp.Diff(old, w.class.Status.AMIs); diff != "" {
				t.Fatal(diff)
			}
			w.want(api.AMIsReady, api.True, api.AMIsReady, "until 2000-01-04T00:00:00Z")
			time.Sleep(day)
		}
		w.resolveReady()
		if names := w.imageNames(); strings.Count(strings.Join(names, " "), "v20270101") != 5 {
			t.Errorf("got %v", names)
		}
	})
}

func TestAddingAMinimumAgeNeverGoesBackToAnOlderImage(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.images(api.AL2023, api.AMISelectorTerm{Name: "*al2023-x86_64-standard*"})
		w.publish("v20270101")
		w.resolveReady()
		inUse := w.imageNames()
		time.Sleep(day)
		w.publish("v20270102")
		w.spec.AMIMinimumAge = "72h"
		w.class.Generation++
		w.resolveReady()
		if got := w.imageNames(); !slices.Equal(got, inUse) || !strings.Contains(got[0], "v20270101") {
			t.Errorf("went from %v to %v", inUse, got)
		}
		time.Sleep(3 * day)
		w.resolveReady()
		if got := w.imageNames(); !strings.Contains(got[0], "v20270102") {
			t.Errorf("stayed on %v", got)
		}
	})
}

func TestAYoungImageWithNoUsableEarlierOneSaysWhenItWillDo(t *testing.T) {
	for name, before := range map[string]func(*world){
		"a new class": func(*world) {},
		"the last images are of another family": func(w *world) {
			w.images("", api.AMISelectorTerm{Alias: "bottlerocket@latest"})
			w.resolveReady()
			w.images("", api.AMISelectorTerm{Alias: "al2023@latest"})
		},
		"the last images are gone": (*world).resolveReady,
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(_ *testing.T, w *world) {
				w.spec.AMIMinimumAge = "24h"
				before(w)
				for _, image := range w.EC2.Images() {
					if strings.Contains(image.Name, "al2023") {
						w.EC2.Remove(image.ID)
					}
				}
				w.publish("v20270101")
				w.resolve()
				w.want(api.AMIsReady, api.False, "AMINotFound", "until 2000-01-02T00:00:00Z")
				time.Sleep(day)
				w.resolveReady()
			})
		})
	}
}

func TestAnExistingTemplateIsPinnedAndLeftAlone(t *testing.T) {
	for _, name := range []string{account.ExistingTemplate, "indirect"} {
		simulate(t, func(t *testing.T, w *world) {
			w.EC2.AddTemplate(ec2sim.Template{Name: "indirect", Image: "resolve:ssm:" + account.PlainImageParameter})
			w.deployment.Cluster = ""
			w.useTemplate(name)
			before := w.Changes()
			w.resolveReady()
			image, _ := w.SSM.Get(account.PlainImageParameter)
			if s := w.class.Status; len(s.AMIs) != 1 || s.AMIs[0].ID != image || s.LaunchTemplate.Name != name || s.LaunchTemplate.Version != 1 {
				t.Errorf("got %+v", s)
			}
			if w.Changes() != before || slices.Contains(w.calls, "DescribeSecurityGroups") || slices.Contains(w.calls, "GetInstanceProfile") {
				t.Errorf("called %v", w.calls)
			}
		})
	}
}
