package kube

// Services lists the units that Kubernetes needs on every node, in the order in
// which they start.
func Services() []string { return []string{RuntimeUnit, kubeletUnit} }
