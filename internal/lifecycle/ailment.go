package lifecycle

const repairOrRestore = "Run `kcl repair`. If etcd has lost its quorum for good, run `kcl restore` with a backup."

// ailment is why a node is down.
type ailment struct {
	reason string
	// unreachable nodes take no command, and avoided ones are left out of the operation's stages.
	unreachable, avoided bool
}
