package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
)

// These are no kinds of the API: one is read from the catalog, and the other from the pods function's report.
const (
	kindInstanceType api.Kind = "InstanceType"
	kindPod          api.Kind = "Pod"
)

// kindInfo is what the command line knows of one kind.
type kindInfo struct {
	// spellings lists what it may be called, its usual name first.
	spellings []string
	heading   string
	find      finder
	list      lister
}

type (
	finder func(r *remote, ctx context.Context, name string, q query) ([]object, error)
	lister func(r *remote, ctx context.Context, q query) ([]object, error)
)

var kindTable = map[api.Kind]kindInfo{
	api.KindNodeClass: {
		[]string{"nodeclasses", "nodeclass", "ec2nodeclasses", "ec2nodeclass", "ec2nc", "ec2ncs", "classes", "class"},
		"NAME READY REASON FAMILY SUBNETS IMAGES AGE", finding((*remote).NodeClass, classObject), listing((*remote).NodeClasses, classObject),
	},
	api.KindNodePool: {
		[]string{"nodepools", "nodepool", "pools", "pool"},
		"NAME READY REASON NODECLASS NODES CPU MEMORY HOURLY AGE", finding((*remote).NodePool, poolObject), listing((*remote).NodePools, poolObject),
	},
	api.KindRequest: {
		[]string{"requests", "request", "capacityrequests", "capacityrequest"},
		"NAME PHASE REASON NODEPOOL NODES HOURLY AGE", finding((*remote).Request, requestObject), listing((*remote).Requests, requestObject),
	},
	api.KindNodeClaim: {
		[]string{"nodeclaims", "nodeclaim", "claims", "claim"},
		"NAME STATUS TYPE CAPACITY ZONE NODEPOOL REQUEST HOURLY AGE", finding((*remote).NodeClaim, claimObject), (*remote).listClaims,
	},
	api.KindRunnerProfile: {
		[]string{"runnerprofiles", "runnerprofile", "profiles", "profile"},
		"NAME READY REASON NODEPOOL QUEUED RUNNERS BUSY AGE", finding((*remote).RunnerProfile, profileObject), listing((*remote).RunnerProfiles, profileObject),
	},
	api.KindQuota: {
		[]string{"quotas", "quota"},
		"NAME READY REASON POOLS NODES CPU MEMORY HOURLY MONTH AGE", finding((*remote).Quota, quotaObject), listing((*remote).Quotas, quotaObject),
	},
	api.KindPricing: {
		[]string{"pricing", "pricings"},
		"NAME READY REASON PER-NODE COMMITMENTS AGE", finding((*remote).pricingNamed, pricingObject), listing((*remote).pricings, pricingObject),
	},
	api.KindNodeOverlay: {
		[]string{"nodeoverlays", "nodeoverlay", "overlays", "overlay"},
		"NAME READY REASON WEIGHT PRICE CAPACITY AGE", finding((*remote).NodeOverlay, overlayObject), listing((*remote).NodeOverlays, overlayObject),
	},
	api.KindJob: {
		[]string{"jobs", "job"},
		"NAME STATUS REASON REPOSITORY JOB WAIT MACHINE TYPE COST AGE", finding((*remote).Job, jobObject), (*remote).listJobs,
	},
	kindPod: {
		[]string{"pods", "pod", "po"}, "NAMESPACE NAME REASON MACHINE NODE AGE",
		func(r *remote, ctx context.Context, name string, _ query) ([]object, error) {
			return r.pendingPod(ctx, name)
		},
		func(r *remote, ctx context.Context, _ query) ([]object, error) { return r.pendingPods(ctx) },
	},
	kindInstanceType: {
		[]string{"instance-types", "instance-type", "instancetypes", "instancetype"},
		"NAME ARCH CPU MEMORY GPUS ALLOC-CPU ALLOC-MEMORY PODS ON-DEMAND SPOT", (*remote).findType, (*remote).listTypes,
	},
}

// finding makes a finder of a client's method.
func finding[T any](read func(*remote, context.Context, string) (T, error), convert func(T) object) finder {
	return func(r *remote, ctx context.Context, name string, _ query) ([]object, error) {
		found, err := read(r, ctx, name)
		if err != nil {
			return nil, err
		}
		return []object{convert(found)}, nil
	}
}

// listing makes a lister of a client's method.
func listing[T any](read func(*remote, context.Context) ([]T, error), convert func(T) object) lister {
	return func(r *remote, ctx context.Context, _ query) ([]object, error) {
		all, err := read(r, ctx)
		return each(all, convert), err
	}
}

var (
	objectKinds    = slices.Concat(manifest.ConfigurationKinds, []api.Kind{api.KindRequest, api.KindNodeClaim})
	describedKinds = append(slices.Clone(objectKinds), api.KindJob)
	allKinds       = append(slices.Clone(objectKinds), api.KindJob, kindPod, kindInstanceType)
)

func usualName(k api.Kind) string { return kindTable[k].spellings[0] }

func parseKind(word string, kinds []api.Kind) (api.Kind, error) {
	name, _, _ := strings.Cut(strings.ToLower(word), ".") // as in nodepools.karpenter.sh
	for _, k := range kinds {
		if slices.Contains(kindTable[k].spellings, name) {
			return k, nil
		}
	}
	return "", fmt.Errorf("%q is not a kind that this takes: use %s", word, strings.Join(each(kinds, usualName), ", "))
}

// parseRefs reads "KIND NAME..." or "KIND/NAME...". A kind alone gives one Ref with no name.
func parseRefs(args []string, kinds []api.Kind) ([]api.Ref, error) {
	if len(args) == 0 {
		return nil, fmt.Errorf("name a kind: %s", strings.Join(each(kinds, usualName), ", "))
	}
	words := args
	if !strings.Contains(args[0], "/") {
		if len(args) == 1 {
			kind, err := parseKind(args[0], kinds)
			return []api.Ref{{Kind: kind}}, err
		}
		words = each(args[1:], func(name string) string { return args[0] + "/" + name })
	}
	var refs []api.Ref
	for _, word := range words {
		spelling, name, _ := strings.Cut(word, "/")
		if name == "" || strings.Contains(name, "/") {
			return nil, errors.New("name objects as KIND NAME... or as KIND/NAME..., and give no empty name")
		}
		kind, err := parseKind(spelling, kinds)
		if err != nil {
			return nil, err
		}
		refs = append(refs, api.Ref{Kind: kind, Name: name})
	}
	return refs, nil
}

// parseNamed is parseRefs for commands that need a name.
func parseNamed(args []string, kinds []api.Kind) ([]api.Ref, error) {
	refs, err := parseRefs(args, kinds)
	if err == nil && refs[0].Name == "" {
		err = fmt.Errorf("give a name too: `fleetwright get %s` lists them", usualName(refs[0].Kind))
	}
	return refs, err
}

// completeRefs completes a kind, and then the names of its objects.
func (a *app) completeRefs(kinds []api.Kind) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		word, _, slashed := strings.Cut(typed, "/")
		prefix := word + "/"
		if !slashed && len(args) == 0 {
			return each(kinds, usualName), cobra.ShellCompDirectiveNoFileComp
		} else if !slashed {
			word, prefix = args[0], ""
		}
		kind, err := parseKind(word, kinds)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return a.names(cmd.Context(), kind, prefix, typed), cobra.ShellCompDirectiveNoFileComp
	}
}

// nameFlag adds a flag whose value is the name of an object.
func (a *app) nameFlag(cmd *cobra.Command, value *string, flag string, kind api.Kind, usage string) {
	cmd.Flags().StringVar(value, flag, "", usage)
	_ = cmd.RegisterFlagCompletionFunc(flag, func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return a.names(cmd.Context(), kind, "", typed), cobra.ShellCompDirectiveNoFileComp
	})
}

// names offers nothing when the deployment cannot be read quickly: a prompt is no place for errors.
func (a *app) names(ctx context.Context, kind api.Kind, prefix, typed string) []string {
	ctx, cancel := context.WithTimeout(ctx, adviceTimeout)
	defer cancel()
	r, err := a.connect(ctx)
	if err != nil {
		return nil
	}
	names := each(r.names(ctx, kind), func(name string) string { return prefix + name })
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, typed) })
}
