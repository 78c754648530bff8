package etcd

// quorum is the number of voting members that must work for a cluster of that many voters to accept a write.
func quorum(voters int) int { return voters/2 + 1 }

// otherVoters counts the voting members other than the one that is about to be stopped or removed.
type otherVoters struct{ up, down int }

// quorumWhileStopped reports whether the others keep the quorum while the member is stopped. It still counts as a voter then.
func (o otherVoters) quorumWhileStopped() bool { return o.up >= quorum(o.up+o.down+1) }

// quorumAfterRemoval reports whether the others have a quorum once the member no longer counts as a voter.
func (o otherVoters) quorumAfterRemoval() bool { return o.up >= quorum(o.up+o.down) }
