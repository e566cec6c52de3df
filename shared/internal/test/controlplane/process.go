package controlplane

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// startTimeout is for a machine that is overloaded. An idle one takes five seconds.
const startTimeout = 4 * time.Minute

type process struct {
	cmd   *exec.Cmd
	log   string
	ended chan struct{}
}

func (p *Plane) run(program string, flags ...string) (*process, error) {
	log, err := os.Create(filepath.Join(p.dir, program+".log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(filepath.Join(p.binaries, program), flags...)
	// The bare environment keeps proxies and cloud credentials from it.
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = p.dir, []string{"HOME=" + p.dir}, log, log, dieWithParent()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	started := &process{cmd, log.Name(), make(chan struct{})}
	go func() {
		_ = cmd.Wait() // it never ends well
		close(started.ended)
	}()
	p.processes = append(p.processes, started)
	return started, nil
}

// kill is not graceful, since the data is thrown away.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have ended
	<-p.ended
}

// failure returns the end of the log of a program that has ended.
func (p *process) failure() error {
	select {
	case <-p.ended:
		log, _ := os.ReadFile(p.log)
		return fmt.Errorf("%s ended with %s:\n%s", filepath.Base(p.cmd.Path), p.cmd.ProcessState, log[max(len(log)-2000, 0):])
	default:
		return nil
	}
}

// await waits until the API server has each path.
func (p *Plane) await(ctx context.Context, paths ...string) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for len(paths) > 0 {
		for _, process := range p.processes {
			if err := process.failure(); err != nil {
				return err
			}
		}
		if err := p.exists(ctx, paths[0]); err == nil {
			paths = paths[1:]
		} else if ctx.Err() != nil {
			return fmt.Errorf("waiting for %s: %w", paths[0], err)
		} else {
			time.Sleep(100 * time.Millisecond)
		}
	}
	return nil
}
