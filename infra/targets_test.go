package infra_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/assertions"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsevents"

	"github.com/fleetwright/fleetwright/infra"
	"github.com/fleetwright/fleetwright/infra/internal/infratest"
)

func TestAQueuesPolicyAdmitsAllItsRulesInOneStatement(t *testing.T) {
	stack := awscdk.NewStack(awscdk.NewApp(&awscdk.AppProps{Outdir: new(t.TempDir())}), new("Fleet"), nil)
	f, err := infra.New(stack, "Fleetwright", infra.Props{Cluster: "prod", Pods: true, Binaries: filepath.Join(filepath.Dir(outdir), "binaries")})
	if err != nil {
		t.Fatal(err)
	}
	for i := range 25 { // more than SQS takes statements
		awsevents.NewRule(stack, new(fmt.Sprint("Nightly", i)), &awsevents.RuleProps{
			Schedule: awsevents.Schedule_Expression(new("rate(1 day)")), Targets: &[]awsevents.IRuleTarget{f.Target(infra.CapacityQueue, nil)},
		})
	}
	type destination struct{ Arn string }
	targeted, admitted := map[string]int{}, map[string]int{}
	for _, r := range infratest.Resources(assertions.Template_FromStack(stack, nil)) {
		switch r.Type {
		case "AWS::Events::Rule":
			for _, target := range infratest.As[[]struct {
				Arn              string
				DeadLetterConfig destination
			}](r.Properties["Targets"]) {
				targeted[target.Arn]++
				targeted[target.DeadLetterConfig.Arn]++
			}
		case "AWS::SQS::QueuePolicy":
			statements := infratest.As[struct {
				Statement []struct {
					Resource  string
					Condition struct{ ArnEquals map[string][]any }
				}
			}](r.Properties["PolicyDocument"]).Statement
			if len(statements) > 2 {
				t.Errorf("the policy of %s has %d statements", statements[0].Resource, len(statements))
			}
			for _, s := range statements {
				admitted[s.Resource] += len(s.Condition.ArnEquals["aws:SourceArn"])
			}
		}
	}
	for queue, rules := range admitted {
		if rules != targeted[queue] {
			t.Errorf("%s admits %d rules, and %d send to it", queue, rules, targeted[queue])
		}
	}
	if got := admitted["fleetwright-default-dead"]; got <= 25 {
		t.Errorf("the dead-letter queue admits %d rules", got)
	}
}
