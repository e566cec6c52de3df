package main

import (
	"context"
	"fmt"
	"strings"
)

// commands times what people run most, on a small and a large deployment.
func (b *bench) commands(ctx context.Context) error {
	lines := []string{"get nodepools", "get nodeclaims", "get nodeclaims -o json", "describe nodepool default", "plan -f -", "status", "cost"}
	rows := make(table, len(lines))
	for i, line := range lines {
		rows[i] = []string{"`" + line + "`"}
	}
	for _, machines := range []int{10, 5000} {
		err := b.withRig(ctx, func(r *rig) error {
			if err := r.launch(ctx, machines); err != nil {
				return err
			}
			for i, line := range lines {
				const runs = 3
				r.proxy.take()
				_, used, err := r.run(ctx, edit, runs, strings.Fields(line)...)
				if err != nil {
					return err
				}
				reads := len(r.proxy.take().of("Query", "Scan", "GetItem", "BatchGetItem")) / runs
				rows[i] = append(rows[i], fmt.Sprintf("%s, %d reads", duration(used.cpu), reads))
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("with %d machines: %w", machines, err)
		}
	}
	b.commandTimes = rows
	return nil
}
