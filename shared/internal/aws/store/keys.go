package store

import (
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// Partitions that hold many records. A pool's claims and an object's revisions each have their own.
const (
	configPartition   = "config"
	requestPartition  = "request"
	pendingPartition  = "waiter"
	eventPartition    = "journal"
	catalogPartition  = "catalog"
	movePartition     = "move"
	reportPartition   = "report"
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
	DueOutbox   Shard = "unsent"
)

// SortableTime is a layout whose text sorts as time does.
const SortableTime = "2006-01-02T15:04:05.000000000Z"

type key struct{ partition, sort string }

// location says where a record is kept and how it is written.
type location struct {
	key
	shard Shard
	// unconditional records never change, or are only written along with one that is guarded.
	unconditional bool
}

func locationOf(record state.Record) location {
	switch r := record.(type) {
	case *state.Class:
		return location{key: key{configPartition, "class#" + r.Name}}
	case *state.Pool:
		return location{key: key{configPartition, "pool#" + r.Name}}
	case *state.Profile:
		return location{key: key{configPartition, "profile#" + r.Name}}
	case *state.Quota:
		return location{key: key{configPartition, "quota#" + r.Name}}
	case *state.Overlay:
		return location{key: key{configPartition, "overlay#" + r.Name}}
	case *state.OverlayIndex:
		return location{key: key{configPartition, "index-of-overlays"}} // it sorts first, so a query never shows an entry without its overlay
	case *state.Pricing:
		return location{key: key{configPartition, "pricing"}}
	case *state.Usage:
		return location{key: key{configPartition, "usage#" + r.Pool}}
	case *state.UnavailableOfferings:
		return location{key: key{configPartition, "shortages"}}
	case *state.CatalogPointer:
		return location{key: key{configPartition, "catalog"}}
	case *state.LaunchFreeze:
		return location{key: key{configPartition, "gate"}}
	case *state.Heartbeat:
		return location{key: key{configPartition, "heartbeat"}}
	case *state.ClusterStatus:
		return location{key: key{configPartition, "cluster"}}
	case *state.Takeover:
		return location{key: key{configPartition, "takeover"}}
	case *state.Buffers:
		return location{key: key{configPartition, "buffers"}}
	case *state.Move:
		return location{key: key{movePartition, r.ID}}
	case *state.PodReport:
		return location{key: key{reportPartition, "pods"}, unconditional: true}
	case *state.SavingsReport:
		return location{key: key{reportPartition, "savings"}, unconditional: true}
	case *state.PoolDirectory:
		return location{key: key{configPartition, "directory"}} // it sorts before the pools, as RepairDirectory needs
	case *state.InstanceList:
		return location{key: key{"instances#" + r.Request, r.Request}}
	case *state.Rejection:
		return location{key: key{"rejection#" + r.MessageID, "rejection"}, unconditional: true}
	case *state.Request:
		return location{key: key{requestPartition, r.Name}, shard: DueRequests}
	case *state.NodeClaim:
		return location{key: key{claimPartition + r.Pool, r.KeyPrefix() + "#" + r.ID}, shard: DueClaims}
	case *state.InstanceIndex:
		return location{key: key{"locator#" + r.ID, r.ID}}
	case *state.Launch:
		return location{key: key{"launch#" + r.ID, r.ID}, shard: DueLaunches}
	case *state.PendingEntry:
		return location{key: key{pendingPartition, PendingCursor(r)}, unconditional: true}
	case *state.Revision:
		return location{key: key{revisionPartition + r.ID.UID, fmt.Sprintf("%012d", r.ID.Generation)}, unconditional: true}
	case *state.EventBatch:
		return location{key: key{eventPartition, r.ID}, unconditional: true}
	case *state.OutboxEntry:
		return location{key: key{"unsent#" + r.Batch, r.Batch}, shard: DueOutbox, unconditional: true}
	case *state.LedgerEntry:
		return location{key: key{ledgerPartition, r.ID}}
	case *state.LedgerRevision:
		return location{key: key{costPartition, "revision"}}
	case *state.CostTotal:
		return location{key: costKey(r.CostKey)}
	case *state.CatalogChunk:
		return location{key: key{catalogPartition, fmt.Sprintf("%s#%03d", r.Catalog, r.Index)}, unconditional: true}
	case *state.Job:
		return location{key: jobKey(r.ID)}
	case *state.RunnerSet:
		return location{key: key{runnerSetPartition, r.Profile}}
	case *state.JobCosts:
		return location{key: key{jobCostPartition, r.Day + "#" + r.Profile}}
	case *state.UnservedJobs:
		return location{key: key{githubPartition, "unserved"}}
	case *state.GitHubContact:
		return location{key: key{githubPartition, "contact"}}
	case *state.GitHubBudget:
		return location{key: key{githubPartition, "budget"}}
	case *state.GitHubSync:
		return location{key: key{githubPartition, "sync"}}
	case *state.GitHubPoll:
		return location{key: key{githubPartition, "poll"}}
	default:
		panic(fmt.Sprintf("store: %T has no place in the table", record))
	}
}

// name is the last part of the sort key, which is what users and requeues call the record.
func (k key) name() string { return k.sort[strings.LastIndexByte(k.sort, '#')+1:] }

func (k key) item() item {
	return item{
		deployment.PartitionKey: &types.AttributeValueMemberS{Value: k.partition},
		deployment.SortKey:      &types.AttributeValueMemberS{Value: k.sort},
	}
}

func keyOf(it item) key { return key{text(it, deployment.PartitionKey), text(it, deployment.SortKey)} }
