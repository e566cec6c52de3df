package github

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	gh "github.com/google/go-github/v93/github"

	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// downloadListLife is short, because an Enterprise Server's list holds tokens that must outlast a boot.
const downloadListLife = time.Minute

type downloadList struct {
	downloads []*gh.RunnerApplicationDownload
	listed    time.Time
}

// Download says where the runner that this GitHub wants is, for Linux on amd64 or arm64, and what its checksum is.
// The machines could not ask for themselves: GitHub gives an address 60 calls an hour without a token.
func (a *App) Download(ctx context.Context, target state.RunnerTarget, arch string) (state.RunnerDownload, error) {
	in := a.installation(target.Installation)
	_, err, _ := in.listing.Do("downloads", func() (any, error) { return nil, in.listDownloads(ctx, target.Scope) })
	if errors.Is(err, ErrNotFound) {
		err = noRunners(target.Scope)
	}
	if err != nil {
		return state.RunnerDownload{}, err
	}
	arch = strings.Replace(arch, "amd64", "x64", 1)
	for _, d := range in.downloads.Load().downloads {
		if d.GetOS() == "linux" && d.GetArchitecture() == arch && d.GetSHA256Checksum() != "" {
			return state.RunnerDownload{URL: d.GetDownloadURL(), SHA256: d.GetSHA256Checksum(), Token: d.GetTempDownloadToken()}, nil
		}
	}
	return state.RunnerDownload{}, fmt.Errorf("%w: it lists no runner with a checksum for linux on %s", ErrRefused, arch)
}

func (in *installation) listDownloads(ctx context.Context, scope string) (err error) {
	if list := in.downloads.Load(); list != nil && time.Since(list.listed) < downloadListLife {
		return nil
	}
	list := &downloadList{listed: time.Now()}
	if owner, repository, found := strings.Cut(scope, "/"); found {
		list.downloads, _, err = in.Actions.ListRunnerApplicationDownloads(ctx, owner, repository)
	} else {
		list.downloads, _, err = in.Actions.ListOrganizationRunnerApplicationDownloads(ctx, owner)
	}
	if err == nil {
		in.downloads.Store(list)
	}
	return translate(err)
}
