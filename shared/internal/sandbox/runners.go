package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/sqssim"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/githubsim"
)

// RunnerMachines plays a runner's boot script on each machine that GitHub has a runner for,
// or whose user data names the table of secrets.
type RunnerMachines struct {
	Cloud      *awssim.Cloud
	GitHub     *githubsim.GitHub
	Deployment deployment.Deployment
	// Config returns the AWS settings of a machine.
	Config func(instanceID string) aws.Config
	// Boot is how long after its launch a machine first looks for its secret.
	Boot time.Duration
	// Broken, if set, picks the machines whose runner never listens.
	Broken func(instanceID string) bool
	// Hung, if set, picks the machines that stay up once their runner is of no more use.
	Hung func(instanceID string) bool

	listening []string
	// working holds those of them that have taken a job, and ofImage those that boot a profile's image, whose script says more.
	working, ofImage map[string]bool
	// booting holds the machines that have yet to look for a secret, and seen all that run, as of changes.
	booting []string
	seen    map[string]bool
	changes uint64
}

// Step has each machine do what it can, and reports whether any did something.
func (m *RunnerMachines) Step(ctx context.Context) (acted bool, err error) {
	if m.working == nil {
		m.working, m.ofImage = map[string]bool{}, map[string]bool{}
	}
	registered := map[string]bool{}
	runners := m.GitHub.Runners()
	for _, r := range runners {
		registered[r.Name] = true
	}
	m.listening = slices.DeleteFunc(m.listening, func(id string) bool {
		machine, _ := m.Cloud.EC2.Instance(id)
		switch program := m.GitHub.Program(id); {
		case machine.State != ec2sim.Running:
			m.GitHub.Disconnect(id)
		case program == githubsim.Exited && (m.Hung == nil || !m.Hung(id)):
			err = errors.Join(err, m.signal(id, api.SignalDone))
		case program == githubsim.Working && m.ofImage[id] && !m.working[id]:
			acted, m.working[id], err = true, true, errors.Join(err, m.signal(id, api.SignalBusy))
			return false
		default:
			return false
		}
		acted = true
		delete(m.working, id)
		delete(m.ofImage, id)
		return true
	})
	m.noteNewMachines()
	m.booting = slices.DeleteFunc(m.booting, func(id string) bool {
		booted := m.booted(id)
		if booted && !registered[id] { // a standby
			acted, err = true, errors.Join(err, m.signal(id, api.SignalReady))
		}
		return booted
	})
	for _, r := range runners {
		if !r.Online && m.booted(r.Name) {
			started, failure := m.start(ctx, r.Name)
			acted, err = acted || started, errors.Join(err, failure)
		}
	}
	return acted, err
}

func (m *RunnerMachines) booted(id string) bool {
	machine, _ := m.Cloud.EC2.Instance(id)
	return machine.State == ec2sim.Running && time.Since(machine.Launched) >= m.Boot
}

func (m *RunnerMachines) noteNewMachines() {
	changes := m.Cloud.EC2.Changes()
	if changes == m.changes {
		return
	}
	m.changes = changes
	templates := map[string]bool{}
	for _, t := range m.Cloud.EC2.Templates() {
		if strings.Contains(t.UserData, "-runner-secrets") {
			templates[t.Name] = true
		}
	}
	if len(templates) == 0 {
		return
	}
	running := map[string]bool{}
	for _, machine := range m.Cloud.EC2.Instances() {
		if templates[machine.Template] && machine.State == ec2sim.Running {
			if running[machine.ID] = true; !m.seen[machine.ID] {
				m.booting = append(m.booting, machine.ID)
			}
		}
	}
	m.seen = running
	m.booting = slices.DeleteFunc(m.booting, func(id string) bool { return !running[id] })
}

func (m *RunnerMachines) start(ctx context.Context, id string) (started bool, _ error) {
	db, table := dynamodb.NewFromConfig(m.Config(id)), m.Deployment.SecretsTable()
	arn := "arn:aws:ec2:" + awssim.Region + ":" + awssim.Account + ":instance/" + id
	key := map[string]types.AttributeValue{deployment.PartitionKey: &types.AttributeValueMemberS{Value: arn}}
	out, err := db.GetItem(ctx, &dynamodb.GetItemInput{TableName: &table, Key: key, ConsistentRead: new(true)})
	if err != nil {
		return false, err
	}
	secret, found := out.Item[store.SecretAttribute].(*types.AttributeValueMemberS)
	if !found {
		return false, nil
	}
	if _, err := db.DeleteItem(ctx, &dynamodb.DeleteItemInput{TableName: &table, Key: key}); err != nil {
		return false, err
	}
	_, ofImage := out.Item["downloadSHA256"]
	switch broken := m.Broken != nil && m.Broken(id); {
	case !broken && m.GitHub.Connect(secret.Value):
	case !ofImage:
		m.Cloud.EC2.Terminate(id) // it shuts down, with no Signal
		return true, nil
	case broken:
		return true, m.send(api.SignalSpec{InstanceID: id, State: api.SignalFailed, Message: "starting the runner: it exited without listening for jobs"})
	default: // its runner has been removed
		return true, m.signal(id, api.SignalDone)
	}
	m.listening, m.ofImage[id] = append(m.listening, id), ofImage
	return true, m.signal(id, api.SignalReady)
}

func (m *RunnerMachines) signal(id string, state api.SignalState) error {
	return m.send(api.SignalSpec{InstanceID: id, State: state})
}

func (m *RunnerMachines) send(spec api.SignalSpec) error {
	body, err := json.Marshal(api.Signal{TypeMeta: api.TypeOf(api.KindSignal), Spec: spec})
	if err == nil {
		_, err = m.Cloud.SQS.Send(m.Deployment.QueueName(deployment.InstanceQueue), sqssim.SenderID(spec.InstanceID), string(body))
	}
	return err
}
