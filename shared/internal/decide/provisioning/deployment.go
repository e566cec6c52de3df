package provisioning

// DeploymentName names the deployment that the planner launches for.
func (p *Planner) DeploymentName() string { return p.deployment.Name }
