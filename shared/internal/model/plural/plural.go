// Package plural helps messages read as English.
package plural

import "strconv"

// Count returns "1 machine" or "2 machines". It knows only plurals in s.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
