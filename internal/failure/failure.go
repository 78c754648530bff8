// Package failure gives an error a class, which decides the exit code and
// whether to retry, and a fix, which tells the user what to do next.
package failure

import (
	"cmp"
	"errors"
	"fmt"
	"runtime/debug"
	"time"
)

// Class says what kind of error this is.
type Class int

// The classes of error.
const (
	// Failed is the class of any error that has no other.
	Failed Class = iota
	// BadInput is a mistake in the command line, a file or a login.
	BadInput
	// Refused means that kcl stopped before it changed anything.
	Refused
	// Interrupted means that the user stopped the run.
	Interrupted
	// Transient errors may go away by themselves, so the step runner retries them.
	Transient
)

// Error is an error with a class and advice.
type Error struct {
	Class Class
	// Code is empty for an error that has only the code of its class.
	Code Code
	Err  error
	// Fix is a sentence that says what to do next.
	Fix string
	// Evidence holds lines that explain the error, such as a journal's tail.
	Evidence []string
	// RetryAfter is the minimum pause before a transient error is retried.
	RetryAfter time.Duration
}

// New formats an error of the given class. The format may wrap with %w.
func New(class Class, format string, args ...any) *Error {
	return &Error{Class: class, Err: fmt.Errorf(format, args...)}
}

func (e *Error) Error() string { return e.Err.Error() }

func (e *Error) Unwrap() error { return e.Err }

// WithFix sets the advice and returns e.
func (e *Error) WithFix(format string, args ...any) *Error {
	e.Fix = fmt.Sprintf(format, args...)
	return e
}

// WithEvidence sets the explaining lines and returns e.
func (e *Error) WithEvidence(lines []string) *Error {
	e.Evidence = lines
	return e
}

// Describe flattens a chain of errors. The outermost class wins, and so do the
// outermost fix and evidence that are set. The innermost code wins.
func Describe(err error) Error {
	flat := Error{Err: err}
	for first := true; ; first = false {
		var e *Error
		if !errors.As(err, &e) {
			return flat
		}
		if first {
			flat.Class, flat.RetryAfter = e.Class, e.RetryAfter
		}
		if flat.Fix == "" {
			flat.Fix = e.Fix
		}
		if flat.Evidence == nil {
			flat.Evidence = e.Evidence
		}
		flat.Code, err = cmp.Or(e.Code, flat.Code), e.Err
	}
}

// Is reports whether err is an error of the class.
func Is(err error, class Class) bool {
	return err != nil && Describe(err).Class == class
}

// IsCausedBy reports whether err, or any error that it wraps, is of the class.
func IsCausedBy(err error, class Class) bool {
	var e *Error
	return errors.As(err, &e) && (e.Class == class || IsCausedBy(e.Err, class))
}

// Guarded makes work return a panic as an error. It is for goroutines, where a panic
// would end the process with changes half made and the terminal in raw mode.
func Guarded(work func() error) func() error {
	return func() (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = New(Failed, "kcl has a bug: %v", cause).WithCode(CodeBug).WithEvidence([]string{string(debug.Stack())}).WithFix("Please report it.")
			}
		}()
		return work()
	}
}
