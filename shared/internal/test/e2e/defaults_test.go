package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/state"
)

func TestSizingADiskLeavesEveryVolumeEncrypted(t *testing.T) {
	for name, tt := range map[string]struct {
		image, mapping string
		want           []bool
	}{
		"the root":            {"al2023", "/dev/xvda, ebs: {volumeSize: 100Gi}", []bool{true}},
		"a second disk":       {"al2023", "/dev/sdf, ebs: {volumeSize: 100Gi}", []bool{true, true}},
		"Bottlerocket's data": {"bottlerocket", "/dev/xvdb, ebs: {volumeSize: 100Gi}", []bool{true, true}},
		"with a key alone":    {"al2023", "/dev/xvda, ebs: {volumeSize: 100Gi, kmsKeyID: alias/disks}", []bool{true}},
		"unless it opts out":  {"al2023", "/dev/xvda, ebs: {volumeSize: 100Gi, encrypted: false}", []bool{false}},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, w world) {
				w.apply(class("amiSelectorTerms: [{alias: "+tt.image+"@latest}]", "blockDeviceMappings: [{deviceName: "+tt.mapping+"}]"), pool(), request("job"))
				w.wantFilled("job")
				var encrypted []bool
				for _, v := range w.Cloud.EC2.Volumes() {
					encrypted = append(encrypted, v.Encrypted)
				}
				want(t, "which volumes are encrypted", fmt.Sprint(encrypted), fmt.Sprint(tt.want))
			})
		})
	}
}

func TestARequestKeepsTheLeaseThatACopyLeavesOut(t *testing.T) {
	scenario(t, func(_ *testing.T, w world) {
		w.apply(class(), pool(), request("kept", "lease: 10m"), request("lifted", "lease: 10m"))
		w.Advance(5 * time.Minute)
		w.apply(request("kept"), request("lifted", "lease: Never"))
		w.Advance(9 * time.Minute)
		w.wantFilled("kept")
		w.Advance(3 * time.Minute)
		w.wantRequest("kept", api.Ended, "LeaseExpired")
		w.wantFilled("lifted")
	})
}

func TestARequestThatNamesNoPoolStaysOutOfTheRunnersPool(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		profile := document(api.KindRunnerProfile, "linux", []string{"nodePool: runners", "repositories: [demo/*]"})
		w.apply(class(), namedPool("runners", "weight: 50", "limits: {cpu: 64}", "standby: {count: 1, resources: {cpu: 2, memory: 4Gi}}"), profile)
		w.apply(request("plain"), request("named", "nodePool: runners"))
		w.wantRequest("plain", api.Pending, "NodePoolNotFound", "RunnerProfile")
		w.wantFilled("named")

		w.apply(pool())
		w.wantFilled("plain")
		want(t, "the request's pools", fmt.Sprint(w.request("plain").NodePools), "[default]")

		w.apply(deletion(api.KindRunnerProfile, "linux"))
		w.apply(request("later"))
		want(t, "the pools of one after the profile has gone", fmt.Sprint(w.request("later").NodePools), "[runners]")
	})
}

func TestAQuotaIsReadyOnlyOnceItSelectsAPool(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool(oneType), quota("limits: {nodes: 1}"))
		wantCondition(t, w.quota().Conditions, api.Ready, api.False, state.NoPoolSelected, "team=research")
		want(t, "the number of Ready events", len(w.Events(api.QuotaReady)), 0)

		w.apply(strings.Replace(pool(oneType), "template:", "template:\n    metadata: {labels: {team: research}}", 1))
		want(t, "whether the quota is ready", w.quota().Conditions.IsTrue(api.Ready), true)
		want(t, "the number of Ready events", len(w.Events(api.QuotaReady)), 1)
		w.apply(request("job", "count: 10"))
		w.wantMachines(1, 1)
	})
}

func TestAPoolWorksUnderTheMostQuotasAndIsRefusedOneMore(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		numbered := func(i int) string {
			return document(api.KindQuota, fmt.Sprint("q", i), []string{"poolSelector: {team: research}", "limits: {nodes: 5}"})
		}
		for i := range state.MaxQuotasOverPool {
			w.send(numbered(i))
		}
		w.apply(class(), teamPool("jobs"))
		w.apply(request("job", "count: 5"))
		w.wantFilled("job")

		w.Send(deployment.NodeClassQueue, numbered(state.MaxQuotasOverPool))
		w.Settle()
		want(t, "the number of quotas", len(w.config().AllQuotas()), state.MaxQuotasOverPool)
		want(t, "the number of dead letters", len(w.DeadLetters()), 1)
		wantText(t, string(w.Events(api.MessageRejected)[0].Detail), "would be under 51 quotas")
	})
}

func TestAPoolThatAnOlderReleasePutUnderTooManyQuotasIsToldSo(t *testing.T) {
	scenario(t, func(t *testing.T, w world) {
		w.apply(class(), pool())
		for i := range 96 {
			tx := must(w.store.Begin(t.Context(), state.Scope{}))
			m := &api.Quota{Metadata: api.ObjectMeta{Name: fmt.Sprint("q", i)}, Spec: api.QuotaSpec{Limits: api.Resources{"nodes": "5"}}}
			tx.ApplyQuota(m, state.ApplyOptions{Sent: state.Sent{Time: time.Now()}, UID: m.Metadata.Name})
			want(t, "the error in storing a quota", w.store.Commit(t.Context(), tx.Flush(), tx.Now), nil)
		}
		w.Advance(2 * time.Minute)
		w.apply(request("job"))
		w.wantRequest("job", api.Pending, "LaunchTooLarge", "put the pool under fewer")
	})
}
