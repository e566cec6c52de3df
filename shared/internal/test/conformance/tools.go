package conformance

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
)

// templateFile is the stack's template, within a cloud assembly.
const templateFile = "Fleetwright.template.json"

// command prepares a program that knows no account and no AWS but endpoint, whatever the caller's settings.
func command(ctx context.Context, endpoint, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // so that it removes what it started
	cmd.WaitDelay = 15 * time.Second
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(setting string) bool {
		return strings.HasPrefix(setting, "AWS_") || strings.HasPrefix(setting, "FLEETWRIGHT_")
	}),
		"AWS_ENDPOINT_URL="+endpoint, "AWS_REGION="+sandbox.Demo.Region, "AWS_DEFAULT_REGION="+sandbox.Demo.Region,
		"AWS_ACCESS_KEY_ID=testing", "AWS_SECRET_ACCESS_KEY=testing", "AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE="+os.DevNull, "AWS_SHARED_CREDENTIALS_FILE="+os.DevNull,
		"CDK_DISABLE_CLI_TELEMETRY=true", "CDK_DISABLE_VERSION_CHECK=1", "SAM_CLI_TELEMETRY=0",
	)
	return cmd
}

// cdk runs the CDK's CLI in the repository at root, on the cloud assembly in a directory.
func cdk(ctx context.Context, root, assembly, endpoint string, args ...string) error {
	cmd := command(ctx, endpoint, filepath.Join(root, "node_modules", ".bin", "cdk"), append(args, "--no-notices")...)
	cmd.Dir = root
	cmd.Env = append(cmd.Env, "CDK_HOME="+filepath.Join(assembly, "home"), // it remembers which account a key belongs to
		"AWS_ENDPOINT_URL_S3="+endpoint, "AWS_ENDPOINT_URL_S3_FOR_CLOUDFORMATION="+strings.Replace(endpoint, "127.0.0.1", "localhost", 1))
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("cdk %s, which needs Node and `npm ci`: %w\n%s", args[0], err, out)
	}
	return nil
}

// synthesize writes deployment demo to a directory, with more context settings as key=value.
func synthesize(ctx context.Context, root, assembly string, settings ...string) error {
	nobody := httptest.NewServer(http.NotFoundHandler()) // the CLI asks who it is, and goes on without an answer
	defer nobody.Close()
	args := []string{"synth", "--no-lookups", "--quiet", "--output", assembly, "-c", "name=" + sandbox.Demo.Name}
	for _, setting := range settings {
		args = append(args, "-c", setting)
	}
	return cdk(ctx, root, assembly, nobody.URL, args...)
}
