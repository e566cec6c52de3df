package deployment

// SecretsTable names the table through which each runner gets its secret. Its one key,
// PartitionKey, holds the machine's ARN, which is what lets IAM give each machine only its own.
func (d Deployment) SecretsTable() string { return d.Prefix() + "-runner-secrets" }

// GitHubPartitions starts the key of all that the github function may write in the deployment's table.
const GitHubPartitions = "github#"

// GitHubParameters names the SSM parameters of a deployment's GitHub App.
type GitHubParameters struct {
	// WebhookURL belongs to the stack. `fleetwright github setup` writes the other two.
	WebhookURL, WebhookSecret, App string
}

// GitHubParameters returns the deployment's.
func (d Deployment) GitHubParameters() GitHubParameters {
	path := "/fleetwright/" + d.Name + "/github/"
	return GitHubParameters{WebhookURL: path + "webhook-url", WebhookSecret: path + "webhook-secret", App: path + "app"}
}
