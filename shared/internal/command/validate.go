package command

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/model/plural"
)

// validation is what validate prints as JSON or YAML.
type validation struct {
	Valid bool `json:"valid"`
	// Manifests names those of the valid files.
	Manifests []api.Ref          `json:"manifests"`
	Errors    []manifest.Problem `json:"errors"`
	Warnings  []manifest.Problem `json:"warnings"`
	Skipped   []string           `json:"skipped"`
}

func (a *app) validateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "validate -f FILE", Short: "Check manifests, offline", Args: noArgs,
		Long:    "Check manifests as the workers will, with no call to AWS. Each problem names its file, line, field and fix.",
		Example: "  fleetwright validate -R -f manifests/ -o json\n  helm template . | fleetwright validate -f -",
	}
	files, output := filesFlag(cmd), outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if output.structured() {
			return a.printValidation(cmd.Context(), *files, *output)
		}
		in, err := a.readManifests(cmd.Context(), *files)
		if err == nil {
			a.notef("%s valid", plural.Count(len(in.manifests), "manifest"))
		}
		return err
	}
	return cmd
}

func (a *app) printValidation(ctx context.Context, files fileFlags, output format) error {
	in, failures := a.load(ctx, files)
	v := validation{
		Valid: len(failures) == 0, Manifests: each(in.manifests, api.Manifest.Ref), Errors: []manifest.Problem{},
		Warnings: append([]manifest.Problem{}, in.warnings...), Skipped: append(append([]string{}, in.foreign...), in.unread...),
	}
	for _, err := range failures {
		if problems, located := errors.AsType[manifest.Problems](err); located {
			v.Errors = append(v.Errors, problems...)
		} else {
			v.Errors = append(v.Errors, manifest.Problem{Message: err.Error()})
		}
	}
	if err := a.print(output, v, nil); err != nil || v.Valid {
		return err
	}
	return errors.New("the manifests have " + plural.Count(len(v.Errors), "error"))
}
