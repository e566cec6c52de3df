package command

import (
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fleetwright/fleetwright/shared/internal/kube"
)

func (a *app) clusterRoleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "cluster-role", Short: "Print the ClusterRole that pods need, and the policy that confines it", Args: noArgs,
		Long: "Print all that the functions for pods may do in a cluster, for an administrator to apply.\n" +
			"It needs no deployment and no credentials.",
		Example: "  fleetwright cluster-role | kubectl apply -f -",
	}
	bind := cmd.Flags().Bool("bind", true, "allow binding pods to Nodes; with --bind=false, kube-scheduler places them all, less tightly")
	patch := cmd.Flags().Bool("patch", true, "allow patching one label and a few annotations of pods; with --patch=false, moves evict more, and before successors are ready")
	cmd.RunE = func(*cobra.Command, []string) error {
		role := kube.ClusterRole(kube.Binding(*bind))
		objects := []runtime.Object{kube.PatchPolicy(), kube.PatchPolicyBinding(), role, kube.ClusterRoleBinding()} // the right comes after what confines it
		if !*patch {
			objects = []runtime.Object{kube.WithoutPatching(role), kube.ClusterRoleBinding()}
		}
		for _, object := range objects {
			if err := a.stream(asYAML, object, ""); err != nil {
				return err
			}
		}
		return nil
	}
	return cmd
}
