// Package textfile decodes the text files that users supply.
package textfile

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode converts text that starts with a UTF-8 or UTF-16 byte order mark to UTF-8 without the mark.
// It returns any other data unchanged, so a caller that needs valid UTF-8 must check for it.
func Decode[T string | []byte](data T) T {
	// The UTF-16 decoder replaces what is malformed, so there is no error.
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), []byte(data))
	return T(text)
}
