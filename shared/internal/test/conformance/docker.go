package conformance

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"runtime"
	"strings"
)

// engine is what matters of the Docker that SAM will use.
type engine struct {
	// listen is this machine's address that containers reach, and host is what they call it.
	listen, host string
	// emulates is set if it needs help to run arm64.
	emulates bool
}

func findEngine(ctx context.Context) (engine, error) {
	if _, err := exec.LookPath("docker"); err != nil {
		return engine{}, errors.New("docker is not on PATH, and SAM runs functions in it\n" +
			"  install Docker, or run `make test`, which invokes every function without it")
	}
	info, err := docker(ctx, "info", "--format", "{{.Architecture}} {{.OperatingSystem}}")
	if err != nil {
		return engine{}, fmt.Errorf("%w\n  start Docker, and check that `docker info` works for this user", err)
	}
	architecture, system, _ := strings.Cut(info, " ")
	if runtime.GOOS != "linux" || system == "Docker Desktop" { // its virtual machine forwards this name to our loopback
		return engine{listen: "127.0.0.1", host: "host.docker.internal"}, nil
	}
	gateways, err := docker(ctx, "network", "inspect", "bridge", "--format", "{{range .IPAM.Config}}{{.Gateway}} {{end}}")
	if err != nil {
		return engine{}, fmt.Errorf("%w\n  turn on Docker's default bridge network, over which the function reaches the sandbox", err)
	}
	bridge, err := bridgeAddress(gateways)
	return engine{listen: bridge, host: bridge, emulates: architecture != "aarch64" && architecture != "arm64"}, err
}

// bridgeAddress refuses what would open the sandbox, which takes any credentials, to the world.
func bridgeAddress(gateways string) (string, error) {
	for gateway := range strings.FieldsSeq(gateways) {
		if addr, err := netip.ParseAddr(gateway); err == nil && addr.Is4() && (addr.IsPrivate() || addr.IsLoopback()) {
			return gateway, nil
		}
	}
	return "", fmt.Errorf("the gateway of Docker's bridge network is %q, and the sandbox listens only on a private IPv4 address\n"+
		"  set \"bip\" in Docker's daemon.json, such as to 172.17.0.1/16", gateways)
}

func docker(ctx context.Context, args ...string) (string, error) {
	out, err := exec.CommandContext(ctx, "docker", args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return "", fmt.Errorf("docker %s: %w: %s", args[0], err, strings.TrimSpace(string(exit.Stderr)))
	}
	return strings.TrimSpace(string(out)), err
}
