// Package faultsim holds only tests. They run the real handlers through the real SDK clients
// on the simulated AWS, under a workload, an interleaving and faults that a seed decides.
//
// The checks judge by what EC2 really holds, what the test has sent and what the bus has
// said. They read the table only at the end, to compare it with those. See docs/internals/reliability.md.
package faultsim
