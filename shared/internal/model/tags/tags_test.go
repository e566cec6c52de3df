package tags

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
)

func TestLaterSetsWinAndOursWinOverAll(t *testing.T) {
	got := For(deployment.Deployment{Name: "prod", Cluster: "eks"}, "class", "pool",
		Set{"team": "a", "job": "none", "Name": "mine"}, Set{"job": "7", Deployment: "other"})
	want := Set{
		"Name": "mine", "team": "a", "job": "7",
		"karpenter.sh/provisioner-name": "pool", "karpenter.sh/cluster/eks": "owned", "kubernetes.io/cluster/eks": "owned",
		"fleetwright:deployment": "prod", "fleetwright:nodeclass": "class", "fleetwright:nodepool": "pool",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestUsersMaySetOnlyNameOfOurs(t *testing.T) {
	ours := For(deployment.Deployment{Name: "prod"}, "class", "pool", Set{Launch: "1"})
	if got := ours["Name"]; got != "karpenter.sh/cluster/prod/provisioner/pool" {
		t.Errorf("Name is %q", got)
	}
	if len(ours)+MaxUser != 50 {
		t.Errorf("%d of ours and %d of the user's are not EC2's 50", len(ours), MaxUser)
	}
	for key := range ours {
		if (Refused(key) == "") != (key == "Name") {
			t.Errorf("Refused(%q) = %q", key, Refused(key))
		}
	}
}

func TestRefused(t *testing.T) {
	for key, want := range map[string]bool{
		"aws:x": true, "AWS:x": true, "karpenter.sh/nodepool": true, "karpenter.sh/nodeclaim": true,
		"karpenter.k8s.aws/ec2nodeclass": true, "eks:eks-cluster-name": true,
		"karpenter.sh/discovery": false, "aws-team": false, "fleetwright": false,
	} {
		if got := Refused(key); (got != "") != want {
			t.Errorf("Refused(%q) = %q", key, got)
		}
	}
}

func TestOwnershipTagsAreRefusedInAnyCase(t *testing.T) {
	if Refused("Fleetwright:Deployment") == "" {
		t.Error("IAM would read this key as the ownership tag")
	}
}
