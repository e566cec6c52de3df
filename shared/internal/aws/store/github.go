package store

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

// The partitions that the github function writes.
const (
	jobPartition       = deployment.GitHubPartitions + "job"
	runnerSetPartition = deployment.GitHubPartitions + "runners"
	jobCostPartition   = deployment.GitHubPartitions + "cost"
	githubPartition    = deployment.GitHubPartitions + "app"
)

// SecretAttribute holds a runner's secret in the secrets table. Boot scripts read it by this name.
const SecretAttribute = "secret"

// secretLife is how long a secret is kept that its machine has not taken. Its runner is removed long before.
const secretLife = time.Hour

func jobKey(id int64) key { return key{jobPartition, fmt.Sprintf("%019d", id)} }

// Fill reads records that have only their keys set, in as few calls as can be. One that is not stored keeps version zero.
func (s *Store) Fill(ctx context.Context, records ...state.Record) error {
	return fill(ctx, s, records)
}

// Jobs reads those of the jobs that are stored.
func (s *Store) Jobs(ctx context.Context, ids ...int64) (map[int64]*state.Job, error) {
	return lookUp(ctx, s, ids, func(id int64) *state.Job { return &state.Job{JobReport: state.JobReport{ID: id}} })
}

// JobsSince lists the jobs created since a time, newest first. It relies on GitHub's ids rising with time.
func (s *Store) JobsSince(ctx context.Context, since time.Time) iter.Seq2[*state.Job, error] {
	in := s.query(jobPartition, "", "")
	in.ScanIndexForward = aws.Bool(false)
	return func(yield func(*state.Job, error) bool) {
		for job, err := range records[state.Job](ctx, s, in) {
			if err == nil && job.Created.Before(since) || !yield(job, err) {
				return
			}
		}
	}
}

// RunnerSets reads them all, by profile. A set outlives its profile.
func (s *Store) RunnerSets(ctx context.Context) ([]*state.RunnerSet, error) {
	return Collect(records[state.RunnerSet](ctx, s, s.query(runnerSetPartition, "", "")))
}

// jobCosts reads what jobs have cost from the start of since's day, with the machines that runners still have.
func (s *Store) jobCosts(ctx context.Context, since time.Time) ([]*state.JobCosts, error) {
	// In this order, a machine that ends between the two reads is left out, and never counted twice.
	days, err := Collect(records[state.JobCosts](ctx, s, s.query(jobCostPartition, isAfter, since.UTC().Format(time.DateOnly))))
	if err != nil {
		return nil, err
	}
	sets, err := s.RunnerSets(ctx)
	if err != nil {
		return nil, err
	}
	machines := map[int64]state.RunnerMachine{}
	for _, set := range sets {
		maps.Copy(machines, set.Machines())
	}
	jobs, err := s.Jobs(ctx, slices.Collect(maps.Keys(machines))...)
	now := time.Now()
	for id, job := range jobs {
		for _, date := range machines[id].Days(now) {
			day := &state.JobCosts{Day: date}
			day.Add(job, machines[id], now)
			days = append(days, day)
		}
	}
	return days, err
}

// RunnerSecret is a secret on its way to one machine.
type RunnerSecret struct {
	InstanceARN, Value string
	// Download is set for a machine that boots a profile's image.
	Download state.RunnerDownload
}

func (r RunnerSecret) item(now time.Time) item {
	it := item{deployment.TTL: number(now.Add(secretLife).Unix())}
	for name, text := range map[string]string{
		deployment.PartitionKey: r.InstanceARN, SecretAttribute: r.Value,
		"downloadURL": r.Download.URL, "downloadSHA256": r.Download.SHA256, "downloadToken": r.Download.Token,
	} {
		if text != "" {
			it[name] = &types.AttributeValueMemberS{Value: text}
		}
	}
	return it
}

// CommitWithSecrets writes a change and some secrets, all or none. The change's records must be read again afterwards.
func (s *Store) CommitWithSecrets(ctx context.Context, c state.Change, table string, secrets []RunnerSecret, now time.Time) error {
	writes, err := s.writes(c, now)
	for _, secret := range secrets {
		writes = append(writes, types.TransactWriteItem{Put: &types.Put{TableName: &table, Item: secret.item(now)}})
	}
	if err == nil {
		err = s.write(ctx, writes)
	}
	if isConflict(err) {
		return ErrConflict
	} else if err != nil {
		return fmt.Errorf("writing to tables %s and %s: %w", *s.table, table, err)
	}
	return nil
}
