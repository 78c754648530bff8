package vault

import (
	"errors"

	"example.com/kcl/internal/failure"
)

// OpenError is why a file cannot be opened. Test for one with errors.Is.
type OpenError string

func (e OpenError) Error() string { return string(e) }

// The values of OpenError. Each ends a sentence that starts with the file's name.
const (
	ErrNotVault        OpenError = "is not a file that kcl encrypted"
	ErrWrongPassphrase OpenError = "does not open with this passphrase"
	ErrWrongIdentity   OpenError = "is not encrypted to any of these identities"
	ErrTruncated       OpenError = "is cut short"
	ErrDamaged         OpenError = "is damaged"
	ErrWrongKind       OpenError = "is another kind of file"
	ErrNewerFormat     OpenError = "was written by a newer kcl"
	ErrTooLarge        OpenError = "holds more than kcl accepts"
)

// About returns the error for a file, with its class and fix. The detail may be empty.
func (e OpenError) About(name, detail string) *failure.Error {
	if detail != "" {
		detail = ": " + detail
	}
	class, fix := failure.Refused, "Use another copy of it. Nothing was changed."
	switch e {
	case ErrWrongPassphrase:
		class, fix = failure.BadInput, "Type it again, or correct KCL_PASSPHRASE."
	case ErrWrongIdentity:
		class, fix = failure.BadInput, "Pass --identity with the private key of one of its recipients."
	case ErrNotVault, ErrWrongKind:
		class, fix = failure.BadInput, "`kcl restore` reads what `kcl backup` wrote. `kcl import` reads that, and what `kcl export` wrote."
	case ErrNewerFormat:
		fix = "Use the kcl that wrote it, or a newer one."
	case ErrTruncated, ErrDamaged, ErrTooLarge:
	}
	return failure.New(class, "%s %w%s", name, e, detail).WithFix("%s", fix)
}

func isClassified(err error) bool {
	var known *failure.Error
	return errors.As(err, &known)
}
