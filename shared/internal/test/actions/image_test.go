package actions

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/client"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

// machineOf returns the machine that took a job, with the name of its image and its claim.
func (w *world) machineOf(job int64) (m ec2sim.Instance, image string, claim *api.NodeClaim) {
	w.T.Helper()
	m, found := w.Cloud.EC2.Instance(w.job(job).Machine)
	if !found {
		w.T.Fatalf("the job is %+v", w.job(job))
	}
	images := w.Cloud.EC2.Images()
	image = images[slices.IndexFunc(images, func(i ec2sim.Image) bool { return i.ID == m.Image })].Name
	return m, image, must(w.client.NodeClaim(w.T.Context(), m.ID))
}

// useOwnScript applies a class that starts the runner itself, and a profile with no image.
func (w *world) useOwnScript(edits ...string) {
	w.Send(deployment.NodeClassQueue, strings.NewReplacer(edits...).Replace(string(must(os.ReadFile("testdata/own-script.yaml")))))
	w.Advance(time.Second)
}

func TestProfilesOfOnePoolEachBootTheirImage(t *testing.T) {
	scenario(t, func(w *world) {
		w.apply("[c, m, r]", "[c, m, r, g]", "  role:", "  userData: |\n    #!/bin/sh\n    echo mine\n  role:")
		w.addProfile("old", "image: ubuntu-22.04")
		w.addProfile("gpu", "image: ubuntu-24.04-gpu")
		for label, want := range map[string]struct {
			image, disk string
			gpus        int
		}{
			linux:                 {"noble-24.04-amd64", "50Gi", 0},
			linux + "/arch=arm64": {"noble-24.04-arm64", "50Gi", 0},
			linux + "/disk=100Gi": {"noble-24.04-amd64", "100Gi", 0},
			"fleetwright/old":     {"jammy-22.04-amd64", "50Gi", 0},
			"fleetwright/gpu":     {"Nvidia Driver GPU", "125Gi", 1},
		} {
			id := w.startOn(label)
			w.Advance(5 * time.Second)
			m, image, claim := w.machineOf(id)
			if disk := claim.Status.Capacity["ephemeral-storage"]; !strings.Contains(image, want.image) || string(disk) != want.disk || m.GPUs != want.gpus {
				w.T.Errorf("%s got a %s with image %s and a disk of %s", label, m.Type, image, disk)
			}
			templates := w.Cloud.EC2.Templates()
			boot := templates[slices.IndexFunc(templates, func(t ec2sim.Template) bool { return t.Name == m.Template })].UserData
			if mine := strings.Index(boot, "echo mine"); mine < 0 || strings.Index(boot, w.Deployment.SecretsTable()) < mine {
				w.T.Errorf("%s boots with:\n%.300s", label, boot)
			}
		}
		w.addProfile("another", "image: ubuntu-24.04, resources: {cpu: 4}") // which has the machines compared with their class
		for _, c := range must(w.client.NodeClaims(w.T.Context(), client.ClaimFilter{})) {
			if drifted := c.Status.Conditions.Get(api.Drifted); drifted.Status == api.True {
				w.T.Errorf("%s has drifted: %s", c.Metadata.Name, drifted.Message)
			}
		}
		w.Advance(2 * time.Minute)
		w.expectNothingLeft()
	})
}

func TestAProfileWithoutAnImageUsesItsClassesScript(t *testing.T) {
	scenario(t, func(w *world) {
		w.useOwnScript()
		id := w.startOn(linux + "/disk=80Gi")
		w.Settle()
		if _, image, claim := w.machineOf(id); !strings.HasPrefix(image, "al2023") || claim.Status.Capacity["ephemeral-storage"] != "80Gi" {
			w.T.Errorf("it got image %s, and %v", image, claim.Status.Capacity)
		}
		w.Advance(2 * time.Minute)
		w.expectConclusion("success", id)
		w.expectNothingLeft()
	})
}

func TestAProfileWhoseClassCannotStartARunnerIsNotReady(t *testing.T) {
	for want, apply := range map[string]func(*world){
		"no user data starts a runner": func(w *world) { w.apply("  image: ubuntu-24.04\n", "") },
		"write deployment=demo":        func(w *world) { w.useOwnScript("deployment=demo", "deployment=default") },
		"remove that script":           func(w *world) { w.useOwnScript(inProfile("image: ubuntu-24.04")...) },
		"metadata service":             func(w *world) { w.apply("  role:", "  metadataOptions: {httpEndpoint: disabled}\n  role:") },
	} {
		t.Run(want, func(t *testing.T) {
			scenario(t, func(w *world) {
				apply(w)
				id := w.start(1)[0]
				w.Advance(time.Minute)
				if ready := must(w.client.RunnerProfile(w.T.Context(), "linux")).Status.Conditions.Get(api.Ready); ready.Status != api.False {
					w.T.Errorf("the profile is %+v", ready)
				}
				w.expectReason(id, "CannotStartRunner", want)
				w.expectMachines(0, 0)
				w.apply()
				w.Advance(2 * time.Minute)
				w.expectConclusion("success", id)
			})
		})
	}
}

func TestWhyAMachineFailedToBootOutlivesIt(t *testing.T) {
	scenario(t, func(w *world) {
		w.GitHub.Machines.Broken = func(string) bool { return true }
		id := w.start(1)[0]
		w.Advance(20 * time.Minute)
		if s := w.job(id); !strings.Contains(s.Message, "starting the runner: it exited without listening") || len(w.live()) > 0 {
			w.T.Errorf("with %d machines, the job is %+v", len(w.live()), s)
		}
	})
}

func TestAStandbyIsItsProfilesUsualMachine(t *testing.T) {
	scenario(t, func(w *world) {
		for _, size := range []string{"cpu: 2, memory: 8Gi", "cpu: 8, memory: 8Gi"} {
			w.apply("  limits:\n", "  standby: {count: 2}\n  limits:\n", "cpu: 2, memory: 8Gi", size)
			w.Advance(5 * time.Minute)
			waiting, id := w.live(), w.start(1)[0]
			w.Settle()
			if m, _, _ := w.machineOf(id); len(waiting) != 2 || m.ID != waiting[0].ID && m.ID != waiting[1].ID {
				w.T.Errorf("with %s, the job got %s, and not one of %+v", size, m.ID, waiting)
			}
		}
		larger := w.startOn(linux + "/disk=100Gi")
		w.Advance(5 * time.Second)
		if _, _, claim := w.machineOf(larger); claim.Status.Capacity["ephemeral-storage"] != "100Gi" {
			w.T.Errorf("a job that needs a larger disk got %v", claim.Status.Capacity)
		}
		launched := len(w.Cloud.EC2.Instances())
		w.Advance(time.Hour)
		w.expectMachines(launched, launched)
	})
}
