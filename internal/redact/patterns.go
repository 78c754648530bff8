package redact

import (
	"regexp"
	"slices"
	"strings"
)

// pattern is one shape of secret.
type pattern struct {
	// likely is a cheap test of the text in lower case. It lets most lines skip the
	// regular expression, which is many times slower.
	likely func(lower string) bool
	scrub  func(text string) string
}

func replace(expression, with string) func(string) string {
	compiled := regexp.MustCompile(expression)
	return func(text string) string { return compiled.ReplaceAllString(text, with) }
}

func has(words ...string) func(string) bool {
	return func(lower string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(lower, word) })
	}
}

// hasRun returns a test for that many consecutive base64 characters.
func hasRun(length int) func(string) bool {
	return func(lower string) bool {
		run := 0
		for i := 0; i < len(lower) && run < length; i++ {
			if c := lower[i]; 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '+' || c == '/' {
				run++
			} else {
				run = 0
			}
		}
		return run == length
	}
}

// keyPatterns returns the patterns of private keys, which span several lines.
func keyPatterns() []pattern {
	const label = ` [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----`
	return []pattern{
		{has("private key"), replace(`(?s)-----BEGIN`+label+`.*?-----END`+label, Placeholder)},
		// If a key's start was cut off, the blob pattern finds all its lines but the short last one.
		{has("private key-----"), replace(`[A-Za-z0-9+/=]+(\r?\n[^\n]*)-----END`+label, Placeholder+"${1}")},
	}
}

func linePatterns() []pattern {
	const (
		word  = `(?:password|passwd|passphrase|passcode|device_code|code_verifier|auth-receipt|secret|token|signature|credential|(?:api|access|private|secret|certificate)[_-]?key|key-data)`
		name  = `(?i)(` + word + `(?:\\?["'])?[ \t]*[=:][ \t]*|--[a-z-]*` + word + `[ \t]+)`
		value = `(?:\\".*?\\"|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|\S+)`

		bootstrapToken = `\b[a-z0-9]{6}\.[a-z0-9]{16}\b`
		swarmToken     = `SWM(?:TKN|KEY)-[\w+/-]+`
		jwt            = `eyJ[\w-]{6,}\.[\w-]{6,}\.[\w-]*`
		keystoneToken  = `gAAAAA[\w-]{20,}=*`
		urlLogin       = `(://)[^\s/"]+@`
		authorization  = `(?i)(bearer |authorization["': =\[]+basic )[\w.~+/=-]{8,}`
	)
	return []pattern{
		{hasRun(16), replace(bootstrapToken, Placeholder)},
		{has("swmtkn-", "swmkey-"), replace(swarmToken, Placeholder)},
		{has("eyj"), replace(jwt, Placeholder)},
		{has("gaaaaa"), replace(keystoneToken, Placeholder)},
		{has("@"), replace(urlLogin, "${1}"+Placeholder+"@")},
		{has("bearer ", "basic "), replace(authorization, "${1}"+Placeholder)},
		{has("pass", "secret", "token", "signature", "credential", "key", "code", "receipt"), replace(name+value, "${1}"+Placeholder)},
		blobs(),
	}
}

// blobs finds runs of base64 as long as a key's lines.
func blobs() pattern {
	blob := regexp.MustCompile(`[A-Za-z0-9+/]{60,}=*`)
	return pattern{hasRun(60), func(text string) string {
		return blob.ReplaceAllStringFunc(text, func(run string) string {
			// Hashes and IDs are in one case, and are worth keeping.
			if run == strings.ToLower(run) || run == strings.ToUpper(run) {
				return run
			}
			return Placeholder
		})
	}}
}

func apply(patterns []pattern, text string) string {
	lower := strings.ToLower(text)
	for _, p := range patterns {
		if p.likely(lower) {
			text = p.scrub(text)
		}
	}
	return text
}
