// Package commands tests the commands that the README and docs/ show. It runs those in console blocks against the sandbox,
// and checks that those in sh blocks exist. It is apart from package manual because it links the whole command line.
package commands
