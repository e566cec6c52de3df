package userdata

import "github.com/fleetwright/fleetwright/shared/api"

// ThenScript returns user data that gives cloud-init the user's own parts, and then a script.
func ThenScript(user, script string) (string, error) {
	// These are the formats of Amazon Linux 2023, whose cloud-init is Ubuntu's too.
	parts, _, err := userParts(api.AL2023, clean(api.AL2023, user))
	if err != nil {
		return "", err
	}
	text := joinParts(append(parts, newPart(shellType, script)))
	return text, checkSize("user data with the runner's boot script", text)
}
