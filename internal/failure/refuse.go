package failure

// Refuse returns a Refused error with the advice fix.
func Refuse(fix, format string, args ...any) error {
	return New(Refused, format, args...).WithFix("%s", fix)
}
