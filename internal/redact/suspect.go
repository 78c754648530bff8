package redact

import (
	"regexp"
	"strings"
)

// IsCredentialName reports whether a key, flag or variable with this name holds a credential.
// A name such as token-auth-file only says where one is.
func IsCredentialName(name string) bool {
	name = strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(name))
	for _, ending := range strings.Fields("password passwd passphrase secret token credential credentials authorization cookie apikey accesskey privatekey secretkey") {
		if strings.HasSuffix(name, ending) {
			return true
		}
	}
	return name == "auth"
}

// MayHoldCredential reports whether a command or a manifest mentions a credential, or holds something that looks like one.
// It prefers a false alarm to a miss, so it suits callers that lose little by hiding the whole text.
func (s *Scrubber) MayHoldCredential(text string) bool {
	const (
		words = `pass(w|ph|code|\b|_)|pwd|secret|token|cred|login|bearer|auth(\b|_|key)|authorization:|(api|access|private|license|activation)[-_ ]?key`
		// These are how curl and mysql take a password.
		options = `\s(-u|--user)[= ]*\S+:\S|(mysql|mariadb).*\s-p\S`
	)
	return s.Display(text) != text || regexp.MustCompile(`(?i)`+words+`|`+options).MatchString(text)
}

// Display is Text for a configuration file that is shown to people. It also removes values that a file
// separates from their names, and random-looking words, which in a log are more often IDs than credentials.
func (s *Scrubber) Display(text string) string {
	const name = `(?:pass(?:word|wd|phrase)?|pwd|secret|token|auth|authorization|credentials?|(?:api|access|private|secret)[_-]?key)`
	text = withoutBlockValues(text, regexp.MustCompile(`(?i)`+name+`["']?:\s*[|>][-+\d]*\s*$`))
	for _, expression := range []string{
		// An environment variable of a pod.
		`(?i)(name"?: *"?[\w.-]*` + name + `"?,?\s+"?value"?: *)(?:[|>].*(?:\n +[^\s-].*)*|.+)`,
		// A line of .netrc, redis.conf and the like.
		`(?im)((?:^[ \t]*[\w-]*|\b(?:machine|login) \S+ )` + name + `[ \t]+)[^\s=:{].*`,
		// An assignment, whose value may hold spaces.
		`(?i)((?:\b(?:pass|pwd|auth|authorization)|_(?:pass|pwd|auth|key)|password|passwd|passphrase|secret|token)["']?[ \t]*[=:][ \t]*)\S.*`,
	} {
		text = regexp.MustCompile(expression).ReplaceAllString(text, "${1}"+Placeholder)
	}
	return regexp.MustCompile(`(sha256:)?[A-Za-z0-9+]{20,}=*`).ReplaceAllStringFunc(s.Text(text), func(word string) string {
		if strings.HasPrefix(word, "sha256:") || !looksRandom(word) {
			return word
		}
		return Placeholder
	})
}

// withoutBlockValues removes the indented lines that follow a YAML key such as `password: |`.
func withoutBlockValues(text string, opens *regexp.Regexp) string {
	var kept strings.Builder
	keyIndent := -1
	for line := range strings.Lines(text) {
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		if keyIndent >= 0 && (indent > keyIndent || strings.TrimSpace(line) == "") {
			continue
		}
		if keyIndent = -1; opens.MatchString(line) {
			keyIndent = indent
		}
		kept.WriteString(line)
	}
	return kept.String()
}

// looksRandom tells a generated token from a long identifier, which has digits in few places.
func looksRandom(word string) bool {
	return len(regexp.MustCompile(`\d+`).FindAllString(word, 2)) == 2
}

// HoldsSecretObject reports whether YAML or JSON text has a Kubernetes Secret in it.
func HoldsSecretObject(text string) bool {
	return regexp.MustCompile(`\bkind\\?["']?\s*:\s*\\?["']?Secret(List)?\b`).MatchString(text)
}
