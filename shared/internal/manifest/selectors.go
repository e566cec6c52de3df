package manifest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetwright/fleetwright/shared/api"
	"github.com/fleetwright/fleetwright/shared/internal/manifest/strict"
	"github.com/fleetwright/fleetwright/shared/internal/model/amifamily"
)

// selector says how the terms of one list are made.
type selector struct {
	what     string
	selects  []string // each term needs one of these
	narrows  string   // this one may join them
	alone    []string // each of these excludes the rest, and the first wins
	required bool
}

func (s selector) check(list strict.Field, terms int) {
	if terms == 0 && s.required {
		list.Refuse("needs at least one term", "add a term with "+strings.Join(s.selects, " or "))
	}
	var mixed []strict.Field
	for i := range terms {
		term := list.Index(i)
		unset := func(key string) bool { return !term.Key(key).Set() }
		if len(slices.DeleteFunc(slices.Clone(s.selects), unset)) == 0 {
			term.Refuse("is empty, and would select every "+s.what, "give it "+strings.Join(s.selects, " or "))
			continue
		}
		set := slices.DeleteFunc(append(slices.Clone(s.selects), s.narrows), unset)
		if alone := slices.DeleteFunc(slices.Clone(s.alone), unset); len(alone) > 0 && len(set) > 1 {
			mixed = append(mixed, term.Key(alone[0]))
		}
		if name := term.Key("name"); name.Set() && strings.Trim(name.Text(), "*") == "" {
			name.Warn("matches every "+s.what, "narrow it")
		}
		checkSelectorTags(term.Key("tags"), s.what)
	}
	// Karpenter lets a mixed term through if another term is sound, so such files exist.
	for _, at := range mixed {
		const fix = "make each a term of its own, by starting it with a dash"
		if len(mixed) == terms {
			at.Refuse("cannot share a term with other fields", fix)
		} else {
			at.Warn("is not narrowed by the other fields of its term", fix)
		}
	}
}

var shellVariable = regexp.MustCompile(`\$[A-Z][A-Z_]{2,40}|\{\{.{0,60}\}\}`)

func checkSelectorTags(at strict.Field, what string) {
	tags := at.Entries()
	for _, tag := range tags {
		key, value := tag.Node().Key, tag.Text()
		checkTagSize(tag, key, value)
		switch {
		case value == "":
			tag.Refuse("has an empty value", `write the value, or "*" for any`)
		case len(tags) == 1 && value == "*" && (key == "*" || key == "Name"):
			tag.Warn("matches nearly every "+what, "narrow it")
		case shellVariable.MatchString(value):
			tag.Warn(fmt.Sprintf("%q looks like an unfilled placeholder", shellVariable.FindString(value)), "put its value in")
		}
	}
}

func checkSubnets(list strict.Field, terms []api.SubnetSelectorTerm) {
	selector{what: "subnet", selects: []string{"tags", "id"}, alone: []string{"id"}, required: true}.check(list, len(terms))
}

func checkSecurityGroups(list strict.Field, terms []api.SecurityGroupSelectorTerm) {
	selector{what: "security group", selects: []string{"tags", "id", "name"}, alone: []string{"id", "name"}, required: true}.check(list, len(terms))
}

func checkReservations(list strict.Field, terms []api.ReservationSelectorTerm) {
	selector{what: "reservation", selects: []string{"tags", "id", "instanceMatchCriteria"}, narrows: "ownerID", alone: []string{"id"}}.check(list, len(terms))
}

func checkImages(list strict.Field, terms []api.AMISelectorTerm) {
	selector{
		what: "image", selects: []string{"alias", "id", "name", "tags", "ssmParameter"}, narrows: "owner",
		alone: []string{"alias", "id"}, required: true,
	}.check(list, len(terms))
	for i, term := range terms {
		switch at := list.Index(i); {
		case term.Alias != "" && len(terms) > 1:
			at.Key("alias").Refuse("must be the only term", "remove the others, or select each image by id, name or tags")
		case term.Alias != "":
			checkAlias(at.Key("alias"), term.Alias)
		case term.ID != "":
		case term.SSMParameter != "":
			if term.Name != "" || term.Owner != "" || len(term.Tags) > 0 {
				at.Key("ssmParameter").Warn("is not narrowed by the other fields of its term", "remove them")
			}
		case len(term.Tags) > 0 && term.Name == "" && term.Owner == "":
			at.Key("tags").Warn("selects images of any owner", "add owner: self, or the id of the account that publishes them")
		}
	}
}

var (
	amazonLinuxVersion  = matching(`latest|v[0-9]{1,12}`, "latest or a release such as v20240625")
	bottlerocketVersion = matching(`latest|v?[0-9][-0-9a-z.]{0,15}`, "latest or a release such as v1.20.4")
	windowsVersion      = matching(`latest`, "latest: Windows images cannot be pinned")
)

func checkAlias(at strict.Field, alias string) {
	var known []string
	for _, f := range amifamily.Aliased {
		known = append(known, strings.ToLower(string(f)))
	}
	switch name, version, versioned := strings.Cut(alias, "@"); {
	case !conform(at, name, oneOf(known...)):
	case !versioned:
		at.Refuse("has no version", "write "+name+"@latest, or pin a release")
	case strings.HasPrefix(name, "windows"):
		conform(at, version, windowsVersion)
	case name == "bottlerocket":
		conform(at, version, bottlerocketVersion)
	default:
		conform(at, version, amazonLinuxVersion)
	}
}

// checkFamily reports whether the class's family is certain.
func checkFamily(class strict.Field, spec *api.NodeClassSpec) bool {
	at := class.Key("amiFamily")
	aliased, _ := amifamily.Alias(spec)
	switch {
	case !at.Set() && aliased == "":
		if terms := class.Key("amiSelectorTerms"); terms.Set() && !terms.Index(0).Key("alias").Set() {
			at.Refuse("is required when no alias names it", strict.Suggest("", Rules["NodeClassSpec.amiFamily"].Enum))
		}
		return false
	case aliased != "" && !slices.Contains([]api.AMIFamily{"", api.Custom, aliased}, spec.AMIFamily):
		at.Refuse(fmt.Sprintf("is %s, but the alias is for %s", spec.AMIFamily, aliased), "remove amiFamily, or make the two agree")
		return false
	}
	return !at.Refused()
}
