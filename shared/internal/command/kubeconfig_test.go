package command_test

import (
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/fleetwright/fleetwright/shared/internal/sandbox"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/kubesim"
)

func writeKubeconfig(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func kubeconfigOf(cluster string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Config\ncurrent-context: c\nclusters: [{name: c, cluster: {%s}}]\ncontexts: [{name: c, context: {cluster: c}}]\n", cluster)
}

func TestOnlyLoopbackIsLocal(t *testing.T) {
	for server, want := range map[string]bool{
		"https://127.0.0.1:6443": true, "https://[::1]:6443": true, "https://LocalHost:6443": true, "https://0.0.0.0:6443": true, "127.0.0.1:8080": true,
		"https://cluster.invalid": false, "https://192.0.2.1": false, "https://127.0.0.1.invalid": false, "https://localhost@cluster.invalid": false,
	} {
		if got := sandbox.IsLocal(&rest.Config{Host: server}); got != want {
			t.Errorf("%s: got %t", server, got)
		}
	}
}

// The proxy is the test's own server, so that nothing else is called even if the check fails.
func TestAClusterThatMayBeRemoteNeedsConsent(t *testing.T) {
	isolate(t)
	cluster := kubesim.New()
	server := httptest.NewServer(cluster)
	defer server.Close()
	path, untouched := writeKubeconfig(t, kubeconfigOf(fmt.Sprintf("server: %q, proxy-url: %[1]q", server.URL))), cluster.Version()
	// The address that it would listen on is taken, which ends a sandbox that has got as far as the cluster.
	line := "sandbox --listen " + server.Listener.Addr().String() + " --kubeconfig " + path
	has(t, fails(t, line), "not on loopback", "--allow-remote-cluster")
	if cluster.Version() != untouched {
		t.Error("the cluster was changed")
	}
	has(t, fails(t, line+" --allow-remote-cluster"), "give --listen a free host:port")
	if cluster.Version() == untouched {
		t.Error("the ClusterRole was not made")
	}
}

func TestABadKubeconfigIsNamed(t *testing.T) {
	isolate(t)
	gone := httptest.NewServer(nil)
	gone.Close()
	for flags, says := range map[string]string{
		"--allow-remote-cluster": "needs --kubeconfig",
		"--kubeconfig=":          "name a file",
		"--kubeconfig " + filepath.Join(t.TempDir(), "absent"):                           "no such file",
		"--kubeconfig " + writeKubeconfig(t, ""):                                         "no current-context",
		"--kubeconfig " + writeKubeconfig(t, "clusters: ["):                              "error loading config file",
		"--kubeconfig " + writeKubeconfig(t, "\ufeff"+kubeconfigOf("server: "+gone.URL)): "check that it runs",
	} {
		has(t, fails(t, "sandbox --listen 127.0.0.1:0 "+flags), says)
	}
}
