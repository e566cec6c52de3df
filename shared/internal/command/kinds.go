package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/api"
)

// These are no kinds of the API: one is read from the catalog, and the other from the pods function's report.
const (
	kindInstanceType api.Kind = "InstanceType"
	kindPod          api.Kind = "Pod"
)

// spellings lists what each kind may be called, its usual name first.
var spellings = map[api.Kind][]string{
	api.KindNodeClass:     {"nodeclasses", "nodeclass", "ec2nodeclasses", "ec2nodeclass", "ec2nc", "ec2ncs", "classes", "class"},
	api.KindNodePool:      {"nodepools", "nodepool", "pools", "pool"},
	api.KindRequest:       {"requests", "request", "capacityrequests", "capacityrequest"},
	api.KindNodeClaim:     {"nodeclaims", "nodeclaim", "claims", "claim"},
	api.KindRunnerProfile: {"runnerprofiles", "runnerprofile", "profiles", "profile"},
	api.KindQuota:         {"quotas", "quota"},
	api.KindJob:           {"jobs", "job"},
	kindPod:               {"pods", "pod", "po"},
	kindInstanceType:      {"instance-types", "instance-type", "instancetypes", "instancetype"},
}

var (
	objectKinds = []api.Kind{api.KindNodeClass, api.KindNodePool, api.KindRequest, api.KindNodeClaim, api.KindRunnerProfile, api.KindQuota}
	allKinds    = append(slices.Clone(objectKinds), api.KindJob, kindPod, kindInstanceType)
)

func usualName(k api.Kind) string { return spellings[k][0] }

func parseKind(word string, kinds []api.Kind) (api.Kind, error) {
	name, _, _ := strings.Cut(strings.ToLower(word), ".") // as in nodepools.karpenter.sh
	for _, k := range kinds {
		if slices.Contains(spellings[k], name) {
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
func parseNamed(args []string) ([]api.Ref, error) {
	refs, err := parseRefs(args, objectKinds)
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
