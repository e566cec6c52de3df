// Package runnerimage says what a RunnerProfile's image stands for: which AMIs, and what they run at boot.
package runnerimage

import (
	_ "embed"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

// All lists the images.
var All = []api.RunnerImage{api.Ubuntu2404, api.Ubuntu2204, api.Ubuntu2404GPU}

// Parameters names the public SSM parameters that hold an image's newest AMIs, for amd64 and for arm64.
func Parameters(image api.RunnerImage) []string {
	const canonical, deepLearning = "/aws/service/canonical/ubuntu/server/", "/aws/service/deeplearning/ami/"
	switch image {
	case api.Ubuntu2204:
		return []string{canonical + "22.04/stable/current/amd64/hvm/ebs-gp2/ami-id", canonical + "22.04/stable/current/arm64/hvm/ebs-gp2/ami-id"}
	case api.Ubuntu2404GPU:
		const name = "/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id"
		return []string{deepLearning + "x86_64" + name, deepLearning + "arm64" + name}
	default:
		return []string{canonical + "24.04/stable/current/amd64/hvm/ebs-gp3/ami-id", canonical + "24.04/stable/current/arm64/hvm/ebs-gp3/ami-id"}
	}
}

//go:embed boot.sh
var script string

// Script returns the boot script of a deployment's runners.
func Script(d deployment.Deployment) string {
	return strings.NewReplacer("@QUEUE@", d.QueueName(deployment.InstanceQueue), "@TABLE@", d.SecretsTable()).Replace(script)
}
