package infra_test

import (
	"log"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awseventstargets"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awssns"

	"github.com/fleetwright/fleetwright/infra"
	"github.com/fleetwright/fleetwright/shared/api"
)

func ExampleNew() {
	app := awscdk.NewApp(nil)
	stack := awscdk.NewStack(app, new("CI"), nil)
	runner := awsiam.NewRole(stack, new("Runner"), &awsiam.RoleProps{AssumedBy: awsiam.NewServicePrincipal(new("ec2.amazonaws.com"), nil)})
	scheduler := awsiam.Role_FromRoleName(stack, new("Scheduler"), new("ci-scheduler"), nil)
	topic := awssns.NewTopic(stack, new("Failures"), nil)

	fleet, err := infra.New(stack, "Fleetwright", infra.Props{Name: "ci", NodeRoles: []awsiam.IRole{runner}})
	if err != nil {
		log.Fatal(err)
	}
	fleet.GrantRequest(scheduler)
	fleet.GrantSignal(runner)
	fleet.OnEvent("Failures", awseventstargets.NewSnsTopic(topic, nil), api.RequestFailed)
	app.Synth(nil)
}
