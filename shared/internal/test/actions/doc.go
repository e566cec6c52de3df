// Package actions holds only tests. They run the webhook and github functions beside the other workers,
// on the simulated AWS and the simulated GitHub, and judge by what those two hold. See docs/internals/runners.md.
package actions
