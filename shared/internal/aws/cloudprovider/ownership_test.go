package cloudprovider_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fleetwright/fleetwright/shared/internal/model/compute"
	"github.com/fleetwright/fleetwright/shared/internal/model/deployment"
	"github.com/fleetwright/fleetwright/shared/internal/model/tags"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/account"
	"github.com/fleetwright/fleetwright/shared/internal/sandbox/awssim/ec2sim"
)

const unknownID = "i-0123456789abcdef0"

func TestInstancesAreListedPastEveryLimit(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		ids := w.launch(demo, "big", 250)
		w.EC2.Terminate(w.launch(demo, "small", 2)[0])
		theirs := w.call(other, "small", 1)
		theirs.Token = "theirs"
		_, err := w.client.CreateFleet(t.Context(), theirs)
		must(t, err)
		w.EC2.SetPageSize(100)
		w.EC2.Configure(func(s *ec2sim.Settings) { s.EmptyPages = true })

		byID, errID := w.client.Instances(t.Context(), append(ids, unknownID, ids[0]))
		launched, errLaunched := w.client.Launched(t.Context(), "small")
		owned, errOwned := w.client.Owned(t.Context())
		must(t, errors.Join(errID, errLaunched, errOwned))
		if len(byID) != 250 || len(launched) != 2 || len(owned) != 251 {
			t.Fatalf("%d by id, %d of one launch and %d owned; want 250, 2 and 251", len(byID), len(launched), len(owned))
		}
		if i := byID[0]; i.Launch != "big" || i.Zone != w.Zones[1] || i.Image != w.image || i.State != compute.Pending || i.PrivateIP == "" {
			t.Errorf("got %+v", i)
		}
	})
}

func TestNoIDsMakeNoCall(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		_, errDescribe := w.client.Instances(t.Context(), nil)
		_, errTerminate := w.client.Terminate(t.Context(), nil)
		_, errParameters := w.client.Parameters(t.Context(), nil)
		must(t, errors.Join(errDescribe, errTerminate, errParameters, w.client.Retag(t.Context(), nil, tags.Set{"a": "b"}, []string{"c"})))
		if len(w.calls) > 0 {
			t.Errorf("called %s", w.calls[0].Action)
		}
	})
}

func TestTerminateGoesAroundWhatItCannotOrMustNotEnd(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		ours, theirs := w.launch(demo, "ours", 6), w.launch(other, "theirs", 1)
		w.EC2.Protect(ours[0], true)
		accepted, err := w.client.Terminate(t.Context(), slices.Concat(ours, theirs, []string{unknownID}))
		if !errors.Is(err, compute.ErrNotOurs) || !strings.Contains(err.Error(), ours[0]+" is protected") || strings.Contains(err.Error(), unknownID) {
			t.Errorf("got error %v", err)
		}
		for _, i := range w.EC2.Instances() {
			if want := slices.Contains(ours[1:], i.ID); i.Live() == want || slices.Contains(accepted, i.ID) != want {
				t.Errorf("%s is %s, and %v were accepted", i.ID, i.State, accepted)
			}
		}
	})
}

func TestRetagChangesOnlyTheNamedTagsOfWhatIsOurs(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		ids := slices.Concat(w.launch(demo, "ours", 2), w.launch(other, "theirs", 1))
		must(t, w.client.Retag(t.Context(), ids, tags.Set{"owner": "web"}, nil))
		if err := w.client.Retag(t.Context(), append(ids, unknownID), nil, []string{"team"}); !errors.Is(err, compute.ErrNotFound) {
			t.Errorf("an instance that is not visible gave %v", err)
		}
		var got []string
		for _, i := range w.EC2.Instances() {
			got = append(got, i.Tags[tags.Deployment]+":"+i.Tags["team"]+":"+i.Tags["owner"])
		}
		for _, v := range w.EC2.Volumes() {
			got = append(got, v.Tags[tags.Deployment]+":"+v.Tags["team"]+":"+v.Tags["owner"])
		}
		if want := slices.Repeat([]string{"demo::web", "demo::web", "other:ml:"}, 2); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestOnlyOurTemplatesAreListedAndDeleted(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		for i := range 7 {
			w.template(demo, "a", fmt.Sprint("ours-", i))
		}
		w.template(demo, "b", "sibling")
		w.template(other, "a", "theirs")
		w.EC2.SetPageSize(2)

		all, errAll := w.client.Templates(t.Context(), "")
		ofClass, errClass := w.client.Templates(t.Context(), "a")
		must(t, errors.Join(errAll, errClass))
		if len(all) != 8 || len(ofClass) != 7 {
			t.Fatalf("listed %d in all and %d of the class", len(all), len(ofClass))
		}
		for _, template := range slices.Repeat(ofClass, 2) {
			must(t, w.client.DeleteTemplate(t.Context(), template.Name))
		}
		for _, name := range []string{"theirs", account.ExistingTemplate} {
			if err := w.client.DeleteTemplate(t.Context(), name); !errors.Is(err, compute.ErrNotOurs) {
				t.Errorf("deleting %s gave %v", name, err)
			}
		}
		if left := w.EC2.Templates(); len(left) != 3 {
			t.Errorf("left %+v", left)
		}
	})
}

func TestOnlyOurProfilesAreListedAndDeleted(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		for name, d := range map[string]deployment.Deployment{"a": demo, "b": demo, "theirs": other, "abroad": {Name: demo.Name, Region: "eu-west-1"}} {
			must(t, w.clientOf(d).EnsureProfile(t.Context(), name, account.NodeRole, "class", "uid-"+name))
		}
		w.IAM.SetPageSize(1)
		all, errAll := w.client.Profiles(t.Context(), "")
		ofClass, errClass := w.client.Profiles(t.Context(), "uid-a")
		must(t, errors.Join(errAll, errClass))
		if len(all) != 2 || len(ofClass) != 1 || ofClass[0].Name != "a" {
			t.Fatalf("listed %v in all and %v of the class", all, ofClass)
		}
		must(t, errors.Join(w.client.DeleteProfile(t.Context(), "a"), w.client.DeleteProfile(t.Context(), "a")))
		for _, name := range []string{"theirs", "abroad", account.NodeRole} {
			errDelete, errEnsure := w.client.DeleteProfile(t.Context(), name), w.client.EnsureProfile(t.Context(), name, "another", "class", "uid")
			if !errors.Is(errDelete, compute.ErrNotOurs) || !errors.Is(errEnsure, compute.ErrNotOurs) {
				t.Errorf("%s: deleting gave %v, and ensuring %v", name, errDelete, errEnsure)
			}
		}
		if left := w.IAM.Profiles(); len(left) != 4 {
			t.Errorf("left %+v", left)
		}
	})
}
