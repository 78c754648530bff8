package node

import (
	"encoding/json"
	"testing"
	"unicode/utf8"
)

func FuzzJournalEntry(f *testing.F) {
	f.Add([]byte("hello"))
	f.Add([]byte("\x1b[2J\xff\x00"))
	f.Add([]byte(`{"__CURSOR":"c","MESSAGE":[["a"],[1,2]],"PRIORITY":"x"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if entry, ok := parseEntry("node-0", data); ok && (entry.Cursor == "" || entry.Source == "") {
			t.Errorf("%q gave %+v", data, entry)
		}
		// journalctl writes a message that is not text as a list of numbers.
		var message any = string(data)
		if !utf8.Valid(data) {
			numbers := make([]int, len(data))
			for i, b := range data {
				numbers[i] = int(b)
			}
			message = numbers
		}
		line, err := json.Marshal(map[string]any{"__CURSOR": "c", "MESSAGE": message})
		if entry, ok := parseEntry("node-0", line); err != nil || !ok || entry.Message != string(data) {
			t.Errorf("%q came back as %q", data, entry.Message)
		}
	})
}
