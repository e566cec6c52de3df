// Package apply stores the configuration that a message holds. The controller of each kind takes it from there.
package apply

import (
	"context"
	"errors"
	"fmt"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/route"
	"github.com/fleetwright/fleetwright/shared/internal/model/specdiff"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile"
	"github.com/fleetwright/fleetwright/shared/internal/reconcile/inbox"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// manifestsPerChange leaves room in a transaction for each one's revision.
const manifestsPerChange = 20

// Message stores a message's configuration and its Deletes, and returns what they name.
func Message(ctx context.Context, run *reconcile.Run, m *inbox.Message, hasher specdiff.Hasher) (refs []api.Ref) {
	err := reconcile.InChunks(classesFirst(m.Documents), manifestsPerChange, func(chunk []manifest.Document) error {
		var behind []string
		err := run.Update(ctx, scopeOf(m.Documents), func(tx *state.Txn) error {
			if err := admit(tx, m); err != nil {
				return err
			}
			for _, doc := range chunk {
				if err := tx.Apply(doc, state.ApplyOptions{Sent: m.Sent, UID: run.NewID()}, hasher); err != nil {
					return err
				}
			}
			behind = tx.ClassesBehindProfiles()
			return nil
		})
		if err == nil {
			for _, class := range behind {
				refs = append(refs, api.Ref{Kind: api.KindNodeClass, Name: class})
			}
			for _, doc := range chunk {
				refs = append(refs, route.Target(doc.Manifest))
			}
		}
		return err
	})
	if errors.Is(err, state.ErrPoolMode) || errors.Is(err, state.ErrFromCluster) || errors.Is(err, state.ErrTooManyQuotas) {
		m.Reject(err)
	}
	m.Fail(err)
	return refs
}

// classesFirst keeps a pool from finding its class missing when the same message holds it.
func classesFirst(docs []manifest.Document) []manifest.Document {
	var classes, rest []manifest.Document
	for _, doc := range docs {
		if route.Target(doc.Manifest).Kind == api.KindNodeClass {
			classes = append(classes, doc)
		} else {
			rest = append(rest, doc)
		}
	}
	return append(classes, rest...)
}

func scopeOf(docs []manifest.Document) (scope state.Scope) {
	for _, doc := range docs {
		scope.Objects = append(scope.Objects, route.Target(doc.Manifest))
	}
	return scope
}

// admit checks the whole message, so that none of it takes effect if any is refused.
func admit(tx *state.Txn, m *inbox.Message) error {
	for _, doc := range m.Documents {
		if err := tx.AdmitOrigin(doc.Manifest); err != nil {
			return fmt.Errorf("%s: %w", route.Target(doc.Manifest), err)
		}
		if pool, ok := doc.Manifest.(*api.NodePool); ok {
			if err := tx.AdmitPool(pool, m.Sent); err != nil {
				return fmt.Errorf("%s: %w", pool.Ref(), err)
			}
		}
	}
	return tx.AdmitQuotas(m.Documents)
}
