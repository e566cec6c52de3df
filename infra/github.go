package infra

import (
	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsdynamodb"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslambda"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsssm"
	"github.com/aws/jsii-runtime-go"
)

// GrantRunner lets a node role's machines be GitHub Actions runners: each can signal, and read and delete its own secret and no other.
// It also denies them the app's parameters, which a common policy such as AmazonSSMManagedInstanceCore would let any job read.
func (f *Fleetwright) GrantRunner(grantee awsiam.IGrantable) awsiam.Grant {
	parameters := f.topology.GitHub.Parameters
	grantee.GrantPrincipal().AddToPrincipalPolicy(awsiam.NewPolicyStatement(&awsiam.PolicyStatementProps{
		Effect:    awsiam.Effect_DENY,
		Actions:   jsii.Strings("ssm:GetParameter", "ssm:GetParameters", "ssm:GetParameterHistory"),
		Resources: jsii.Strings(f.parameter(parameters.App), f.parameter(parameters.WebhookSecret)),
	}))
	own := allow("dynamodb:GetItem", "dynamodb:DeleteItem").on(f.secretsTable()).
		whereAll("StringEquals", "dynamodb:LeadingKeys", "${ec2:SourceInstanceARN}")
	return own.grant(grantee).Combine(f.GrantSignal(grantee))
}

// addGitHub adds what the feature needs besides its functions, queue and rule.
func (f *Fleetwright) addGitHub() {
	t := f.topology
	// It has no backups, which would outlive the secrets.
	awsdynamodb.NewTable(f.Construct, new("RunnerSecrets"), &awsdynamodb.TableProps{
		TableName:           &t.GitHub.SecretsTable,
		PartitionKey:        &awsdynamodb.Attribute{Name: &t.Table.PartitionKey, Type: awsdynamodb.AttributeType_STRING},
		TimeToLiveAttribute: &t.Table.TTL,
		BillingMode:         awsdynamodb.BillingMode_PAY_PER_REQUEST,
		RemovalPolicy:       awscdk.RemovalPolicy_DESTROY,
	})
	f.joinVPC(f.Functions["github"])
	// GitHub cannot sign for IAM. The function checks GitHub's own signature.
	url := f.Functions["webhook"].AddFunctionUrl(&awslambda.FunctionUrlOptions{AuthType: awslambda.FunctionUrlAuthType_NONE})
	f.WebhookURL = url.Url()
	awsssm.NewStringParameter(f.Construct, new("WebhookURL"), &awsssm.StringParameterProps{
		ParameterName: &t.GitHub.Parameters.WebhookURL, StringValue: f.WebhookURL,
	})
}

// webhookPolicy is that of the one function that anyone can call. It cannot read the app's key.
func (f *Fleetwright) webhookPolicy() []statement {
	return []statement{f.readParameter(f.topology.GitHub.Parameters.WebhookSecret), f.send(githubQueue)}
}

// githubPolicy can request capacity, and never configure it: it reaches neither the nodeclass queue nor the records of classes and pools.
func (f *Fleetwright) githubPolicy() []statement {
	return []statement{
		f.readParameter(f.topology.GitHub.Parameters.App),
		f.send(githubQueue, CapacityQueue, DeadQueue),
		f.store("BatchGetItem", "Query"),
		f.store("PutItem").whereAll("StringLike", "dynamodb:LeadingKeys", f.topology.GitHub.Partitions+"*"),
		allow("dynamodb:PutItem").on(f.secretsTable()),
	}
}

func (f *Fleetwright) secretsTable() string {
	return f.byName("dynamodb", "table/"+f.topology.GitHub.SecretsTable)
}

func (f *Fleetwright) parameter(name string) string { return f.byName("ssm", "parameter"+name) }

func (f *Fleetwright) readParameter(name string) statement {
	return allow("ssm:GetParameter").on(f.parameter(name))
}
