package spec

import (
	"bytes"
	"encoding/json"
	"maps"
)

// Settings is part of a component's own configuration, which kcl passes on to it.
type Settings map[string]any

// Over returns base with s merged into it. Mappings merge, and other values replace. Neither input is changed.
func (s Settings) Over(base map[string]any) map[string]any {
	merged := make(map[string]any, len(base)+len(s))
	maps.Copy(merged, base)
	for key, value := range s {
		if upper, ok := value.(map[string]any); ok {
			lower, _ := merged[key].(map[string]any)
			value = Settings(upper).Over(lower)
		}
		merged[key] = value
	}
	return merged
}

// UnmarshalJSON decodes integers as int64, because TOML distinguishes them from floats.
func (s *Settings) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var raw map[string]any
	if err := decoder.Decode(&raw); err != nil {
		return err
	}
	resolveNumbers(raw)
	*s = raw
	return nil
}

func resolveNumbers(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for key := range v {
			v[key] = resolveNumbers(v[key])
		}
	case []any:
		for i := range v {
			v[i] = resolveNumbers(v[i])
		}
	case json.Number:
		if whole, err := v.Int64(); err == nil {
			return whole
		}
		fraction, _ := v.Float64() // The decoder has checked the syntax.
		return fraction
	}
	return value
}
