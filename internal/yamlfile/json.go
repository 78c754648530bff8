package yamlfile

import (
	"encoding/json"
	"regexp"
	"strconv"
)

// fromJSON rewrites the strings of a JSON file that YAML would refuse or read
// otherwise, such as one with a surrogate pair. Lines stay where they are, and
// any other file stays as it is.
func fromJSON(data []byte) []byte {
	if !json.Valid(data) {
		return data
	}
	return regexp.MustCompile(`"(?:[^"\\]|\\.)*"`).ReplaceAllFunc(data, func(quoted []byte) []byte {
		var text string
		_ = json.Unmarshal(quoted, &text) // The file is valid.
		return strconv.AppendQuote(nil, text)
	})
}
