package command_test

import (
	"context"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/client"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/command"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/githubsim"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

const githubRecipe = root + "/recipes/github.yaml"

func TestJobsRunInTheSandboxAndAreListed(t *testing.T) {
	s, _ := start(t, sandbox.Options{})
	_, stderr := run(t, 1, "sandbox jobs", "")
	has(t, stderr, "ProfileNotFound", `no RunnerProfile "linux"`)
	run(t, 0, "apply --wait -f "+githubRecipe, "")
	_, stderr = run(t, 0, "sandbox jobs --label fleetwright/linux/cpu=8 --count 5 --duration 0s", "")
	has(t, stderr, "5 jobs ran")
	run(t, 1, "sandbox jobs --label fleetwright/linux/cpu=64", "")
	stdout, stderr := run(t, 0, "get jobs", "")
	has(t, stdout, "WAIT", "COST", "success", "TooLarge", s.Cloud.EC2.Instances()[1].ID)
	has(t, stderr, "raise its maxResources")
	for flags, want := range map[string]string{
		"--label ubuntu-latest": "no label starts with", "--count 0": "from 1 to", "--drop-webhooks 20": "from 0 to 1", "--repository app": "OWNER/NAME",
	} {
		_, stderr = run(t, 1, "sandbox jobs "+flags, "")
		has(t, stderr, want)
	}
	_, stderr = run(t, 1, "get job 5", "")
	has(t, stderr, "not found")
}

func TestJobsAreDescribedFilteredCostedAndCancelled(t *testing.T) {
	s, _ := start(t, sandbox.Options{})
	run(t, 0, "apply --wait -f "+githubRecipe, "")
	run(t, 0, "sandbox jobs --label self-hosted --label fleetwright/linux --repository demo/web --duration 0s", "")
	run(t, 1, "sandbox jobs --label fleetwright/linux/cpu=64", "")
	ran, refused := fmt.Sprint(s.GitHub.Jobs()[0].ID), fmt.Sprint(s.GitHub.Jobs()[1].ID)
	for line, texts := range map[string][]string{
		"describe job " + ran:     {"success", "Profile:", "on-demand", "NodeClaim Launched"},
		"describe job " + refused: {"Why:", "TooLarge"},
		"cost --by repository":    {"REPOSITORY", "demo/web"},
		"cost --by workflow":      {"demo/web/CI"},
		"status":                  {"1 job refused", refused, "raise its maxResources"},
	} {
		stdout, _ := run(t, 0, line, "")
		has(t, stdout, texts...)
	}
	if stdout, _ := run(t, 0, "get jobs --repository DEMO/web", ""); !strings.Contains(stdout, ran) || strings.Contains(stdout, "demo/app") {
		t.Errorf("the jobs of demo/web are:\n%s", stdout)
	}
	for line, want := range map[string]string{
		"get jobs --repository web": "OWNER/NAME", "sandbox jobs --cancel 7": "no job 7", "sandbox jobs --cancel 7 --count 2": "cancel",
	} {
		_, stderr := run(t, 1, line, "")
		has(t, stderr, want)
	}
	run(t, 0, "sandbox jobs --cancel "+refused, "")
	eventually(t, "a healthy status", func() bool {
		stdout, _ := run(t, 0, "status", "")
		return !strings.Contains(stdout, "refused")
	})
}

func TestDoctorLaunchBootsAsARunner(t *testing.T) {
	start(t, sandbox.Options{})
	run(t, 0, "apply --wait -f "+githubRecipe, "")
	stdout, _ := run(t, 0, "doctor --launch --nodepool github", "")
	has(t, stdout, "runner-secret", "denied it another machine's")
}

func fetch(t *testing.T, do func() (*http.Response, error)) (status int, body string) {
	response, err := do()
	check(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(t, err)
	return response.StatusCode, string(text)
}

func TestGitHubSetupCreatesAnAppThatRunsJobs(t *testing.T) {
	s, _ := start(t, sandbox.Options{})
	names := sandbox.Demo.GitHubParameters()
	s.Cloud.SSM.Remove(names.App)
	s.Cloud.SSM.Remove(names.WebhookSecret)
	stdout, _ := run(t, 1, "doctor", "")
	has(t, stdout, "no GitHub App", "github setup")

	var out, notes transcript
	status := make(chan int)
	go func() {
		status <- command.Run(t.Context(), []string{"github", "setup", "--org", "demo", "--url", s.Endpoint + sandbox.GitHubPath + "/"}, nil, &out, &notes)
	}()
	link := regexp.MustCompile(`\n  (http://127\S+)\n`)
	eventually(t, "the link", func() bool { return link.MatchString(notes.String()) })
	page := link.FindStringSubmatch(notes.String())[1]
	if code, _ := fetch(t, func() (*http.Response, error) {
		return http.Get(page[:strings.LastIndex(page, "/")] + "/created?code=x&state=y")
	}); code != http.StatusForbidden {
		t.Errorf("a wrong state got %d", code)
	}
	_, body := fetch(t, func() (*http.Response, error) { return http.Get(page) })
	form := regexp.MustCompile(`action="(.*?)".*value="(.*?)"`).FindStringSubmatch(body)
	manifest := html.UnescapeString(form[2])
	has(t, manifest, `"public":false`, `{"actions":"read","metadata":"read","organization_self_hosted_runners":"write"}`, s.Endpoint+sandbox.WebhookPath)
	_, body = fetch(t, func() (*http.Response, error) {
		return http.PostForm(html.UnescapeString(form[1]), url.Values{"manifest": {manifest}})
	})
	has(t, body, "installed")
	if code := <-status; code != 0 || strings.Contains(notes.String(), "PRIVATE KEY") {
		t.Fatalf("setup exited with %d:\n%s", code, notes.String())
	}
	has(t, out.String(), "app demo-fleetwright-demo is ready")
	run(t, 0, "apply --wait -f "+githubRecipe, "")
	run(t, 0, "sandbox jobs --duration 0s", "")

	_, stderr := run(t, 1, "github setup --org demo --runner-group gpu", "")
	has(t, stderr, "has an app", `no runner group "gpu"`)
	_, stderr = run(t, 1, "github setup --org demo --rerun", "")
	has(t, stderr, "lacks actions: write")
	_, stderr = run(t, 1, "github setup --replace --org demo --url github.invalid", "")
	has(t, stderr, "write it as https://")
	_, stderr = run(t, 1, "github setup --name other", "")
	has(t, stderr, "github=true")
}

func TestDoctorChecksTheGitHubApp(t *testing.T) {
	s, cfg := start(t, sandbox.Options{})
	run(t, 0, "apply --wait -f "+githubRecipe, "")
	expect := func(status int, texts ...string) {
		t.Helper()
		stdout, _ := run(t, status, "doctor", "")
		has(t, stdout, texts...)
	}
	expect(0, "has the permissions of 1 profile")
	table, contact := store.New(cfg, sandbox.Demo), &state.GitHubContact{}
	for _, problem := range []string{"i/o timeout", ""} {
		check(t, table.Fill(t.Context(), contact))
		contact.At, contact.Problem = time.Now(), problem
		check(t, table.Commit(t.Context(), state.Change{Puts: []state.Record{contact}}, time.Now()))
		expect(min(len(problem), 1), "the github function's last call", problem)
	}
	s.GitHub.PutGroup("demo", githubsim.Group{Name: "Default", AllowPublic: true, Selected: []string{}})
	expect(0, "a fork's job can take a runner", "leaves out 1 of the profile's repositories, such as demo/app")
	s.GitHub.Grant("organization_self_hosted_runners", "read")
	s.Cloud.SSM.Put(sandbox.Demo.GitHubParameters().WebhookURL, "https://moved.invalid/")
	expect(1, "lacks organization_self_hosted_runners: write", "not https://moved.invalid/")
	s.Cloud.SSM.Put(sandbox.Demo.GitHubParameters().App, "{}")
	expect(1, "github setup --replace")
	s.Cloud.SSM.Remove(sandbox.Demo.GitHubParameters().WebhookURL)
	expect(1, "GitHub is off", "github=true")
}

// stockImage plays the programs of Amazon Linux that a class's own boot script runs, but for the AWS CLI. None reaches a network.
var stockImage = map[string]string{
	"cloud-init": `[ "$2" = region ] && echo us-east-1 || echo "$AWS_ACCESS_KEY_ID"`,
	"dnf":        `true`,
	"useradd":    `true`,
	"getent":     `echo "runner:x:1001:1001::$RUNNER_HOME:/bin/bash"`,
	"curl":       `case "$*" in */latest) echo https://github.invalid/releases/tag/v2.330.0 ;; */v2.330.0/actions-runner-linux-*64-2.330.0.tar.gz) ;; *) exit 22 ;; esac`,
	"tar":        `printf '#!/bin/sh\necho "$WHO ran with $ACTIONS_RUNNER_INPUT_JITCONFIG" >>"$NOTES"; echo "$RUNNER_SAYS"' >run.sh; chmod +x run.sh`,
	"runuser":    `echo "runuser $*" >>"$NOTES"; export WHO=$2; shift 3; exec "$@"`,
	"shutdown":   `echo "shut down" >>"$NOTES"`,
}

func TestAClassesOwnBootScriptGetsItsSecret(t *testing.T) {
	for _, tool := range []string{"bash", "aws"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skipf("the script needs %s", tool)
		}
	}
	text, err := os.ReadFile("../test/actions/testdata/own-script.yaml")
	check(t, err)
	manifests, err := client.Parse(text)
	check(t, err)
	script := manifests[0].(*api.EC2NodeClass).Spec.UserData
	const id, secret, listening = "i-0123456789abcdef0", "c2VjcmV0Cg==", "2026-12-01 12:00:00Z: Listening for Jobs"
	for name, test := range map[string]struct {
		standby       bool
		says, signals string
	}{
		"a standby":                   {true, listening, "ready ready done"},
		"a runner":                    {false, listening, "ready done"},
		"a runner that never listens": {false, "An error occurred: the runner is too old", ""},
	} {
		t.Run(name, func(t *testing.T) {
			s, cfg := start(t, sandbox.Options{NoWorkers: true})
			dir := t.TempDir()
			for program, body := range stockImage {
				check(t, os.WriteFile(filepath.Join(dir, program), []byte("#!/bin/sh\n"+body+"\n"), 0o755))
			}
			signals := func() string {
				var states []string
				for _, m := range s.Cloud.SQS.List(sandbox.Demo.QueueName(deployment.InstanceQueue)) {
					signal, err := client.Parse([]byte(m.Body))
					check(t, err)
					states = append(states, string(signal[0].(*api.Signal).Spec.State))
				}
				return strings.Join(states, " ")
			}
			deliver := func() {
				secrets := []store.RunnerSecret{{InstanceARN: "arn:aws:ec2:us-east-1:123456789012:instance/" + id, Value: secret}}
				check(t, store.New(cfg, sandbox.Demo).CommitWithSecrets(t.Context(), state.Change{}, sandbox.Demo.SecretsTable(), secrets, time.Now()))
			}
			if !test.standby {
				deliver()
			}
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
			defer cancel()
			var output transcript
			boot := exec.CommandContext(ctx, "bash", "-c", script)
			boot.Stdout, boot.Stderr, boot.WaitDelay = &output, &output, time.Second
			boot.Env = append(os.Environ(), "PATH="+dir+":"+os.Getenv("PATH"), "AWS_ACCESS_KEY_ID="+id,
				"RUNNER_HOME="+dir, "NOTES="+dir+"/notes", "RUNNER_SAYS="+test.says)
			check(t, boot.Start())
			if test.standby {
				for signals() == "" && ctx.Err() == nil {
					time.Sleep(50 * time.Millisecond)
				}
				deliver()
			}
			failed := boot.Wait() != nil
			notes, err := os.ReadFile(dir + "/notes")
			check(t, err)
			has(t, string(notes), "runner ran with "+secret)
			if broken := test.signals == ""; signals() != test.signals || failed != broken || strings.Contains(string(notes), "shut down") != broken {
				t.Errorf("it signalled %q, after:\n%s%s", signals(), notes, output.String())
			}
			if strings.Count(string(notes), secret) != 1 || strings.Contains(output.String(), secret) {
				t.Errorf("the secret is in a command line or the boot log:\n%s%s", notes, output.String())
			}
			left, err := dynamodb.NewFromConfig(cfg).GetItem(ctx, &dynamodb.GetItemInput{
				TableName: new(sandbox.Demo.SecretsTable()),
				Key:       map[string]types.AttributeValue{"pk": &types.AttributeValueMemberS{Value: "arn:aws:ec2:us-east-1:123456789012:instance/" + id}},
			})
			if check(t, err); left.Item != nil {
				t.Error("the secret is left for the job to read")
			}
		})
	}
}
