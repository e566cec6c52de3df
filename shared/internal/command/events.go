package command

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/aws/store/feed"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/route"
	"github.com/fleetwright/fleetwright/shared/internal/model/requirement"
)

// moment is the value of --since.
type moment struct {
	text string
	time time.Time
}

func (m *moment) String() string { return m.text }
func (m *moment) Type() string   { return "time" }

func (m *moment) Set(text string) (err error) {
	m.text = text
	if ago := new(span); ago.Set(text) == nil {
		m.time = time.Now().Add(-ago.Duration)
		return nil
	}
	if m.time, err = time.Parse(time.RFC3339, text); err != nil {
		return errors.New("use a span such as 30m, 48h or 3d, or a time such as 2026-01-31T09:00:00Z")
	}
	return nil
}

func sinceFlag(cmd *cobra.Command) *moment {
	m := &moment{"1h", time.Now().Add(-time.Hour)}
	cmd.Flags().Var(m, "since", "events from this long ago, or from this RFC 3339 time; they are kept for 14 days")
	return m
}

func (a *app) eventsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "events [KIND [NAME]]", Short: "List or follow stored events",
		Example: `  fleetwright events --follow
  fleetwright events --request build-4812 --since 24h
  fleetwright events nodeclaims --type Draining --type Terminated -o json`,
		ValidArgsFunction: a.completeRefs(objectKinds),
	}
	var filter eventFilter
	output, since := outputFlag(cmd), sinceFlag(cmd)
	follow := cmd.Flags().BoolP("follow", "f", false, "keep printing new events until interrupted; JSON is then one event a line")
	cmd.Flags().StringSliceVar(&filter.types, "type", nil, `only these, such as Failed or "Message Rejected"`)
	a.nameFlag(cmd, &filter.request, "request", api.KindRequest, "only those of this request and its machines")
	a.nameFlag(cmd, &filter.pool, "nodepool", api.KindNodePool, "only those of this pool and its machines")
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		refs, err := parseRefs(args, objectKinds)
		if err != nil {
			return err
		} else if len(refs) > 1 {
			return errors.New("events takes one object at a time")
		}
		filter.ref = refs[0]
		return nil
	}
	cmd.RunE = a.connected(func(ctx context.Context, r *remote) error {
		events := feed.New(r.store, since.time)
		if *follow {
			return a.follow(ctx, events, filter, *output)
		}
		found, err := filter.read(ctx, events)
		if err != nil {
			return err
		}
		return a.print(*output, listOf(found), func(p *page) {
			if len(found) == 0 {
				a.notef("no such events in the last %s; --since looks further back", age(since.time))
				return
			}
			p.table("", headed("TIME EVENT NAME DETAIL", each(found, func(e api.Event) []string {
				return []string{e.Time.UTC().Format(time.RFC3339), string(e.Type), e.Name, gist(e)}
			})))
		})
	})
	return cmd
}

func (a *app) follow(ctx context.Context, events *feed.Reader, filter eventFilter, output format) error {
	err := feed.Poll(ctx, func() (bool, error) {
		found, err := filter.read(ctx, events)
		for _, e := range found {
			err = cmp.Or(err, a.stream(output, e, eventLine(e)))
		}
		return false, err
	})
	if errors.Is(ctx.Err(), context.Canceled) { // which is how following ends
		return nil
	}
	return err
}

func eventLine(e api.Event) string {
	return fmt.Sprintf("%s   %-26s   %-20s   %s", timestamp(e.Time), e.Type, oneLine(e.Name), cmp.Or(oneLine(gist(e)), "-"))
}

// eventFilter picks events. An empty field allows any.
type eventFilter struct {
	ref           api.Ref
	types         []string
	request, pool string
}

func (f eventFilter) read(ctx context.Context, events *feed.Reader) (found []api.Event, err error) {
	for e, err := range events.Next(ctx) {
		if err != nil {
			return nil, err
		}
		if f.matches(e) {
			found = append(found, e)
		}
	}
	return found, nil
}

func (f eventFilter) matches(e api.Event) bool {
	kind, happened, _ := strings.Cut(string(e.Type), " ")
	isType := func(t string) bool { return strings.EqualFold(t, happened) || strings.EqualFold(t, string(e.Type)) }
	concerns := func(owner api.Kind, label, name string) bool {
		return name == "" || api.Kind(kind) == owner && e.Name == name || api.Kind(kind) == api.KindNodeClaim && detailOf(e).Metadata.Labels[label] == name
	}
	return (f.ref.Kind == "" || f.ref.Kind == api.Kind(kind)) && (f.ref.Name == "" || f.ref.Name == e.Name || namesNode(f.ref) && f.ref.Name == detailOf(e).Status.NodeName) &&
		(len(f.types) == 0 || slices.ContainsFunc(f.types, isType)) &&
		concerns(api.KindRequest, api.LabelRequest, f.request) && concerns(api.KindNodePool, api.LabelNodePool, f.pool)
}

// detail holds what is worth a line in the detail of any event.
type detail struct {
	Reason, Message string
	Metadata        api.ObjectMeta
	Status          struct {
		Reason, Message string
		NodeName        string
		HourlyPrice     api.Price
		Conditions      api.Conditions
	}
}

func detailOf(e api.Event) (d detail) {
	_ = json.Unmarshal(e.Detail, &d) // a later release's event is listed all the same
	return d
}

// gist says in a line what an event's object had to say.
func gist(e api.Event) string {
	d := detailOf(e)
	labels, cause := d.Metadata.Labels, trouble(d.Metadata, d.Status.Conditions)
	kind, happening, _ := strings.Cut(string(e.Type), " ")
	switch configured := route.IsConfiguration(api.Kind(kind)); {
	case configured && happening == "Applied", e.Type == api.QuotaReady:
		return fmt.Sprintf("generation %d", d.Metadata.Generation)
	case configured && happening == "Deleted", e.Type == api.RequestAccepted:
		return ""
	case e.Type == api.NodeClaimLaunched:
		return fmt.Sprintf("%s, %s, %s, %s an hour", labels[requirement.InstanceType], labels[requirement.CapacityType], labels[requirement.Zone], dollars(d.Status.HourlyPrice))
	case e.Type == api.NodeClaimAdopted:
		return "by " + cmp.Or(labels[api.LabelRequest], "pending pods")
	case e.Type == api.QuotaNearlySpent:
		return d.Status.Conditions.Get(api.WithinBudget).Message
	case e.Type == api.NodeClaimMaintenance:
		return d.Status.Conditions.Get(api.MaintenanceScheduled).Message
	case e.Type == api.NodeClaimTerminated:
		cause = d.Status.Conditions.Get(api.Ready)
	case d.Status.Reason != "":
		cause = api.Condition{Reason: d.Status.Reason, Message: d.Status.Message}
	case len(d.Status.Conditions) == 0:
		return cmp.Or(d.Reason, d.Message)
	}
	return strings.TrimSuffix(cause.Reason+": "+cause.Message, ": ")
}
