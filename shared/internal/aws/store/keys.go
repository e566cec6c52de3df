package store

import (
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Partitions that hold many records. A pool's claims and an owner's revisions each have their own.
const (
	configPartition   = "config"
	requestPartition  = "request"
	waiterPartition   = "waiter"
	journalPartition  = "journal"
	catalogPartition  = "catalog"
	claimPartition    = "claim#"
	revisionPartition = "revision#"
)

// Shard is a kind of record in the index of what is due.
type Shard string

// The shards.
const (
	DueRequests Shard = "request"
	DueClaims   Shard = "claim"
	DueLaunches Shard = "launch"
	DueJournals Shard = "unsent"
)

// SortableTime is a layout whose text sorts as time does.
const SortableTime = "2006-01-02T15:04:05.000000000Z"

type key struct{ partition, sort string }

// place says where a record is kept and how it is written.
type place struct {
	key
	shard Shard
	// unguarded records never change, or are only written along with one that is guarded.
	unguarded bool
}

func placeOf(record state.Record) place {
	switch r := record.(type) {
	case *state.Class:
		return place{key: key{configPartition, "class#" + r.Name}}
	case *state.Pool:
		return place{key: key{configPartition, "pool#" + r.Name}}
	case *state.Usage:
		return place{key: key{configPartition, "usage#" + r.Pool}}
	case *state.Shortages:
		return place{key: key{configPartition, "shortages"}}
	case *state.CatalogPointer:
		return place{key: key{configPartition, "catalog"}}
	case *state.Gate:
		return place{key: key{configPartition, "gate"}}
	case *state.Heartbeat:
		return place{key: key{configPartition, "heartbeat"}}
	case *state.Request:
		return place{key: key{requestPartition, r.Name}, shard: DueRequests}
	case *state.Claim:
		return place{key: key{claimPartition + r.Pool, r.Request + "#" + r.ID}, shard: DueClaims}
	case *state.Locator:
		return place{key: key{"locator#" + r.ID, r.ID}}
	case *state.Launch:
		return place{key: key{"launch#" + r.ID, r.ID}, shard: DueLaunches}
	case *state.Waiter:
		return place{key: key{waiterPartition, r.Created.UTC().Format(SortableTime) + "#" + r.Request}, unguarded: true}
	case *state.Revision:
		return place{key: key{revisionPartition + r.ID.UID, fmt.Sprintf("%012d", r.ID.Generation)}, unguarded: true}
	case *state.Journal:
		return place{key: key{journalPartition, r.ID}, unguarded: true}
	case *state.Unsent:
		return place{key: key{"unsent#" + r.Journal, r.Journal}, shard: DueJournals, unguarded: true}
	case *state.CatalogChunk:
		return place{key: key{catalogPartition, fmt.Sprintf("%s#%03d", r.Catalog, r.Index)}, unguarded: true}
	default:
		panic(fmt.Sprintf("store: %T has no place in the table", record))
	}
}

// name is the last part of the sort key, which is what users and wakes call the record.
func (k key) name() string { return k.sort[strings.LastIndexByte(k.sort, '#')+1:] }

func (k key) item() item {
	return item{
		deployment.PartitionKey: &types.AttributeValueMemberS{Value: k.partition},
		deployment.SortKey:      &types.AttributeValueMemberS{Value: k.sort},
	}
}

func keyOf(it item) key { return key{text(it, deployment.PartitionKey), text(it, deployment.SortKey)} }
