// Package sim is a property test of kcl's operations, and has only test files.
//
// Each seed gives one sequence: create a Kubernetes or Swarm cluster, run random commands on it with kills, node
// failures and drift in between, recover, and delete it. The real operations run against the sandbox's APIs and
// package fakecluster, on the fake clock of testing/synctest. docs/contributing/testing.md lists the invariants.
package sim
