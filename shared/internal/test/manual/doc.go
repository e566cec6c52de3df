// Package manual tests the README and docs/: that each link leads somewhere, and that each command
// prints what its page shows. docs/internals/contributing.md says how to write a page for these tests.
package manual
