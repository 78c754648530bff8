package failure

import "cmp"

// Code names a kind of error. Scripts depend on it, so it never changes. docs/troubleshooting.md lists each code.
type Code string

// The codes of errors.
const (
	CodeUsage            Code = "usage"
	CodeBadInput         Code = "bad-input"
	CodeInvalidFile      Code = "invalid-cluster-file"
	CodeNoSuchCluster    Code = "no-such-cluster"
	CodeAmbiguousCluster Code = "ambiguous-cluster"
	CodeLoginFailed      Code = "login-failed"
	CodeCloudUnreachable Code = "cloud-unreachable"
	CodeCloudError       Code = "cloud-error"
	CodeQuotaExceeded    Code = "quota-exceeded"
	CodePreflightFailed  Code = "preflight-failed"
	CodeLocked           Code = "locked"
	CodeDestructive      Code = "destructive-change"
	CodeProtected        Code = "deletion-protected"
	CodeUnfinished       Code = "unfinished-operation"
	CodeStopped          Code = "cluster-stopped"
	CodeGone             Code = "cluster-gone"
	CodeStateOutdated    Code = "state-outdated"
	CodeStateDiverged    Code = "state-diverged"
	CodeStateTooNew      Code = "state-too-new"
	CodeSSHFailed        Code = "ssh-failed"
	CodeHostKey          Code = "host-key-mismatch"
	CodeTimedOut         Code = "timed-out"
	CodeRefused          Code = "refused"
	CodeInterrupted      Code = "interrupted"
	CodeFailed           Code = "failed"
	CodeBug              Code = "bug"
)

// WithCode sets the code and returns e.
func (e *Error) WithCode(code Code) *Error {
	e.Code = code
	return e
}

// CodeOf returns the code of the innermost error that has one, since that is the cause. Otherwise it is the code of the error's class.
func CodeOf(err error) Code {
	described := Describe(err)
	ofClass := map[Class]Code{BadInput: CodeBadInput, Refused: CodeRefused, Interrupted: CodeInterrupted}
	return cmp.Or(described.Code, ofClass[described.Class], CodeFailed)
}
