// Package account joins the simulated EC2, IAM, SSM, EKS and Pricing into one
// account, and seeds it with the sandbox's cluster, network, role and images.
package account

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ekssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/iamsim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/pricingsim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ssmsim"
)

// What every world holds.
const (
	Cluster = "demo"
	// NodeRole names both a role and its instance profile.
	NodeRole = "demo-node"
	// SpotRole is Spot's service-linked role.
	SpotRole = "AWSServiceRoleForEC2Spot"
	// ExistingTemplate belongs to someone else.
	ExistingTemplate = "demo-existing"
	// DiscoveryTag is on the subnets and the security group, with the cluster's name as its value.
	DiscoveryTag = "karpenter.sh/discovery"
)

// Options describes a world. Every field is optional.
type Options struct {
	Region, Account string
	// Catalog replaces a sample of FullCatalog. See ec2sim.ParseCatalog for its form.
	Catalog []byte
	// Types keeps only these of the catalog's types.
	Types []string
	// KubernetesVersion is the cluster's and its images', 1.35 by default.
	KubernetesVersion string
	// Emit receives EC2's and Health's events. It is called with no lock held.
	Emit func(source, detailType string, resources []string, detail []byte)
}

// World is one account's compute services in one region.
type World struct {
	EC2          *ec2sim.Service
	IAM          *iamsim.Service
	SSM          *ssmsim.Service
	EKS          *ekssim.Service
	Pricing      *pricingsim.Service
	SavingsPlans *pricingsim.SavingsPlans

	Catalog *ec2sim.Catalog
	// Subnets holds the id of the subnet in each of Zones.
	Zones, ZoneIDs, Subnets []string
	SecurityGroup           string

	account, kubernetes string
}

// New returns a seeded world.
func New(opts Options) (*World, error) {
	catalog, err := loadCatalog(opts)
	if err != nil {
		return nil, err
	}
	region, account := cmp.Or(opts.Region, "us-east-1"), cmp.Or(opts.Account, "123456789012")
	priced := products(catalog)
	w := &World{
		IAM: iamsim.New(account), SSM: ssmsim.New(region, account), EKS: ekssim.New(region, account),
		Pricing: pricingsim.New(region, priced), SavingsPlans: pricingsim.NewSavingsPlans(region, priced),
		Catalog: catalog, account: account, kubernetes: cmp.Or(opts.KubernetesVersion, "1.35"),
	}
	zones := zonesOf(region)
	w.EC2 = ec2sim.New(ec2sim.Options{
		Region: region, Account: account, Zones: zones, Catalog: catalog, Emit: opts.Emit, Parameter: w.SSM.Get,
		Profile: func(nameOrARN string) (arn, id string, ok bool) {
			p, ok := w.IAM.Usable(nameOrARN)
			return p.ARN, p.ID, ok
		},
	})
	w.seed(zones)
	return w, nil
}

// Tick applies what is due.
func (w *World) Tick() { w.EC2.Tick() }

// NextDue returns when Tick next has work.
func (w *World) NextDue() (time.Time, bool) { return w.EC2.NextDue() }

// Changes rises whenever an instance, volume, template or instance profile changes.
func (w *World) Changes() uint64 { return w.EC2.Changes() + w.IAM.Changes() }

func products(catalog *ec2sim.Catalog) []pricingsim.Instance {
	var priced []pricingsim.Instance
	for _, t := range catalog.Types() {
		if t.OnDemand > 0 {
			priced = append(priced, pricingsim.Instance{
				Type: t.Name, VCPUs: t.VCPUs, BareMetal: t.BareMetal, X86: slices.Contains(t.Architectures, amd64), Price: t.OnDemand,
			})
		}
	}
	return priced
}

// zonesOf returns three zones, with ids like use1-az1.
func zonesOf(region string) []ec2sim.Zone {
	short, rest, _ := strings.Cut(region, "-")
	for word := range strings.SplitSeq(rest, "-") {
		short += word[:min(1, len(word))]
	}
	var zones []ec2sim.Zone
	for i, letter := range "abc" {
		zones = append(zones, ec2sim.Zone{Name: region + string(letter), ID: fmt.Sprintf("%s-az%d", short, i+1)})
	}
	return zones
}

// AddNodeRole adds a role that has a Linux node's access entry in the cluster.
func (w *World) AddNodeRole(name string) {
	w.IAM.AddRole(name)
	w.EKS.PutAccessEntry(Cluster, "arn:aws:iam::"+w.account+":role/"+name, ekssim.AccessEntry{Type: "EC2_LINUX", Groups: []string{"system:nodes"}})
}

func (w *World) seed(zones []ec2sim.Zone) {
	w.EKS.PutCluster(ekssim.Cluster{
		Name: Cluster, Version: w.kubernetes, Endpoint: "https://demo.eks.invalid", ServiceCIDR: "172.20.0.0/16",
		CertificateAuthority: base64.StdEncoding.EncodeToString([]byte("-----BEGIN CERTIFICATE-----\nc2ltdWxhdGVk\n-----END CERTIFICATE-----\n")),
	})
	w.AddNodeRole(NodeRole)
	w.IAM.AddProfile(NodeRole, NodeRole)
	w.IAM.AddRole(SpotRole)
	for _, zone := range zones {
		id := w.EC2.AddSubnet(ec2sim.Subnet{Zone: zone.Name, Tags: ec2sim.Tags{DiscoveryTag: Cluster, "Name": Cluster + "-" + zone.Name}})
		w.Zones, w.ZoneIDs, w.Subnets = append(w.Zones, zone.Name), append(w.ZoneIDs, zone.ID), append(w.Subnets, id)
	}
	w.SecurityGroup = w.EC2.AddSecurityGroup(ec2sim.SecurityGroup{Name: NodeRole, Tags: ec2sim.Tags{DiscoveryTag: Cluster, "Name": NodeRole}})
	w.seedImages()
	image, _ := w.SSM.Get(PlainImageParameter)
	w.EC2.AddTemplate(ec2sim.Template{
		Name: ExistingTemplate, Tags: ec2sim.Tags{"owner": "someone-else"}, Image: image, Profile: NodeRole, Groups: []string{w.SecurityGroup},
	})
}
