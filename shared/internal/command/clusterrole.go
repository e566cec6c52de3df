package command

import (
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
)

func (a *app) clusterRoleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "cluster-role", Short: "Print the ClusterRole and binding that pods need", Args: noArgs,
		Long: "Print all that the functions for pods may do in a cluster, for an administrator to apply.\n" +
			"It needs no deployment and no credentials.",
		Example: "  fleetwright cluster-role | kubectl apply -f -",
	}
	bind := cmd.Flags().Bool("bind", true, "allow binding pods to Nodes; with --bind=false, kube-scheduler places them all, less tightly")
	cmd.RunE = func(*cobra.Command, []string) error {
		for _, object := range []runtime.Object{kube.ClusterRole(kube.Binding(*bind)), kube.ClusterRoleBinding()} {
			if err := a.stream(asYAML, object, ""); err != nil {
				return err
			}
		}
		return nil
	}
	return cmd
}
