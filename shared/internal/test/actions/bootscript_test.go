package actions

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/client"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/runnerimage"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/state"
	"github.com/fleetwright/fleetwright/shared/internal/test/iamaudit"
)

const (
	bootID     = "i-0123456789abcdef0"
	bootSecret = "c2VjcmV0Cg=="
)

// standIns play what a chroot cannot have: systemd, cloud-init, snapd and Docker's engine.
var standIns = map[string]string{
	"systemd-run": `while [ "${1#/}" = "$1" ]; do shift; done; exec "$@"`,
	"systemctl":   `[ "$*" != "start docker" ] || ln -sf /bin/true /usr/local/sbin/docker`,
	"cloud-init":  `echo "my script: no such file" >/var/log/cloud-init-output.log; exit "$CLOUD_INIT"`,
	"snap":        `ln -sf /bin/true /usr/local/sbin/aws`,
	"shutdown":    `echo "shut down"`,
}

// job stands for the runner's program. Its job does what ordinary workflows do.
const job = `#!/bin/bash
[ -z "$RUNNER_SAYS" ] || { echo "$RUNNER_SAYS"; exit 0; }
echo "2026-12-01 12:00:00Z: Listening for Jobs"
echo "2026-12-01 12:00:01Z: Running job: test"
set -e
[ "$ACTIONS_RUNNER_INPUT_JITCONFIG" = "$(echo secret | base64)" ]
[ "$(id -un) $HOME $(sudo -n id -un)" = "runner /home/runner root" ]
id -Gn | grep -qw docker
[ -x /usr/bin/docker ]
sudo apt-get install tree >/dev/null
echo 'int main(void) { return 0; }' >main.c
make main
./main
[ "$RUNNER_TOOL_CACHE" = /opt/hostedtoolcache ]
mkdir -p "$RUNNER_TOOL_CACHE/Python"
touch /usr/local/bin/a-tool
python -m venv venv
for tool in git-lfs gh jq zstd cmake; do $tool --version; done
echo "the job has passed"
`

func runnerArchive() []byte {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	err := files.WriteHeader(&tar.Header{Name: "run.sh", Mode: 0o755, Size: int64(len(job))})
	_, writeErr := io.WriteString(files, job)
	err = errors.Join(err, writeErr, files.Close(), zipped.Close())
	return must(archive.Bytes(), err)
}

// machineNetwork serves all that the script calls but apt's mirror: the metadata service, the runner's download, and
// AWS under a policy, or with none under no limit. The first download and the first call to AWS fail.
func machineNetwork(t *testing.T, cloud *awssim.Cloud, policy string) *httptest.Server {
	policies := map[string]iamaudit.Policy{bootID: must(iamaudit.Policies(sandbox.Demo))[policy]}
	guard := new(iamaudit.Audit).Guard(cloud, policies, func(error) {}, nil)
	mux := http.NewServeMux()
	mux.HandleFunc("PUT /latest/api/token", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "token") })
	for path, text := range map[string]string{
		"dynamic/instance-identity/document":      fmt.Sprintf(`{"instanceId": %q, "region": %q, "accountId": %q}`, bootID, awssim.Region, awssim.Account),
		"meta-data/services/partition":            "aws",
		"meta-data/services/domain":               "amazonaws.com",
		"meta-data/iam/security-credentials/{$}":  "node",
		"meta-data/iam/security-credentials/node": fmt.Sprintf(`{"AccessKeyId": %q, "SecretAccessKey": "a/b+c", "Token": "session"}`, bootID),
	} {
		mux.HandleFunc("GET /latest/"+path, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("X-aws-ec2-metadata-token") != "token" {
				w.WriteHeader(http.StatusUnauthorized)
			}
			fmt.Fprint(w, text)
		})
	}
	var downloaded, called atomic.Bool
	mux.HandleFunc("GET /runner.tar.gz", func(w http.ResponseWriter, r *http.Request) {
		if !downloaded.Swap(true) || r.Header.Get("Authorization") != "Bearer download" {
			http.Error(w, "try again", http.StatusBadGateway)
			return
		}
		_, _ = w.Write(runnerArchive()) // the script checks it
	})
	mux.HandleFunc("POST /{$}", func(w http.ResponseWriter, r *http.Request) {
		if !called.Swap(true) {
			http.Error(w, "try again", http.StatusServiceUnavailable)
			return
		}
		intercept := func(ctx context.Context, call awssim.Call, serve func() *http.Response) (*http.Response, error) {
			if policy == "" {
				return serve(), nil
			}
			_, call.Action, _ = strings.Cut(r.Header.Get("X-Amz-Target"), ".")
			return guard(ctx, call, serve)
		}
		response, err := cloud.Config(bootID, intercept).HTTPClient.Do(r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer response.Body.Close()
		w.WriteHeader(response.StatusCode)
		_, _ = io.Copy(w, response.Body) // the script sees a short reply
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server
}

// The script changes the system that it runs on, so it runs only in the throwaway root that tools/bootscript.sh makes.
func TestTheBootScriptInADebianRoot(t *testing.T) {
	root := os.Getenv("FLEETWRIGHT_DEBIAN_ROOT")
	if _, err := os.Stat(filepath.Join(root, "throwaway")); root == "" || err != nil {
		t.Skip("run `make check-boot`")
	}
	install := func(path, text string) {
		if err := os.WriteFile(filepath.Join(root, path), []byte(text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	install("user-data", runnerimage.Script(sandbox.Demo))
	for program, body := range standIns {
		install("usr/local/sbin/"+program, "#!/bin/sh\n"+body+"\n")
	}
	// They share the root, so only the first installs the packages. It finds apt's lock taken.
	const holdLock = `python3 -c 'import fcntl, time; f = open("/var/lib/apt/lists/lock", "w"); fcntl.lockf(f, fcntl.LOCK_EX); time.sleep(12)' & `
	for _, test := range []struct {
		name, before, policy, env string
		standby, corrupt          bool
		signals, cause            string
	}{
		{name: "a runner", before: holdLock, policy: "GrantRunner", signals: "ready busy done"},
		{name: "a standby", policy: "GrantRunner", standby: true, signals: "ready ready busy done"},
		{name: "a runner that never listens", policy: "GrantRunner", env: `RUNNER_SAYS=version "2.1" is too old`, cause: `starting the runner: version "2.1" is too old`},
		{name: "a runner that was removed", policy: "GrantRunner", env: "RUNNER_SAYS=The runner registration has been deleted from the server", signals: "done"},
		{name: "a wrong checksum", policy: "GrantRunner", corrupt: true, cause: "did NOT match"},
		{name: "a role without the grant", policy: "GrantSignal", cause: "which takes GrantRunner: "},
		{name: "a role that reads every secret", cause: "cannot read another machine's secret: it can"},
		{name: "user data that fails", policy: "GrantRunner", env: "CLOUD_INIT=1", cause: "user data: my script: no such file"},
	} {
		t.Run(test.name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Minute)
			defer cancel()
			cloud := must(awssim.New(awssim.Options{}))
			if err := cloud.Provision(sandbox.Demo, deployment.GitHub); err != nil {
				t.Fatal(err)
			}
			network := machineNetwork(t, cloud, test.policy)
			deliver := func() {
				download := state.RunnerDownload{URL: network.URL + "/runner.tar.gz", SHA256: fmt.Sprintf("%x", sha256.Sum256(runnerArchive())), Token: "download"}
				if test.corrupt {
					download.SHA256 = strings.Repeat("0", 64)
				}
				secret := store.RunnerSecret{InstanceARN: "arn:aws:ec2:us-east-1:123456789012:instance/" + bootID, Value: bootSecret, Download: download}
				table := store.New(cloud.Config("github", nil), sandbox.Demo)
				if err := table.CommitWithSecrets(ctx, state.Change{}, sandbox.Demo.SecretsTable(), []store.RunnerSecret{secret}, time.Now()); err != nil {
					t.Error(err)
				}
			}
			signals := func() (states, message string) {
				for _, m := range cloud.SQS.List(sandbox.Demo.QueueName(deployment.InstanceQueue)) {
					spec := must(client.Parse([]byte(m.Body)))[0].(*api.Signal).Spec
					states, message = strings.TrimSpace(states+" "+string(spec.State)), spec.Message
				}
				return states, message
			}
			if test.standby {
				go func() {
					for states, _ := signals(); states == "" && ctx.Err() == nil; states, _ = signals() {
						time.Sleep(100 * time.Millisecond)
					}
					deliver()
				}()
			} else {
				deliver()
			}

			// Its own process namespace ends whatever it leaves running.
			boot := exec.CommandContext(ctx, "unshare", "--pid", "--kill-child", "--mount-proc="+filepath.Join(root, "proc"),
				"chroot", root, "/bin/sh", "-c", test.before+"/user-data")
			boot.Env = []string{
				"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "CLOUD_INIT=0",
				"AWS_ENDPOINT_URL=" + network.URL, "AWS_EC2_METADATA_SERVICE_ENDPOINT=" + network.URL,
			}
			if test.env != "" {
				boot.Env = append(boot.Env, test.env)
			}
			out, err := boot.CombinedOutput()
			states, message := signals()
			failed, want := test.cause != "", test.signals
			if failed {
				want = "failed"
			}
			if states != want || !strings.Contains(message, test.cause) || (err != nil) != failed ||
				bytes.Contains(out, []byte("shut down")) != failed || bytes.Contains(out, []byte("the job has passed")) != strings.Contains(want, "busy") {
				t.Errorf("it signalled %q with %q, and ended with %v, after:\n%s", states, message, err, out)
			}
			if bytes.Contains(out, []byte(bootSecret)) || strings.Contains(message, bootSecret) {
				t.Error("the secret is in the boot log, or in a Signal")
			}
			if left := must(readSecret(ctx, cloud.Config("user", nil), bootID)); left != "" && !failed {
				t.Error("the secret is left for the job to read")
			}
		})
	}
}
