package debian

import _ "embed"

//go:embed derive.sh
var deriveScript string

// Deriving puts the functions of derive.sh before a script.
func Deriving(script string) string { return deriveScript + script }
