package clusterfile

import "encoding/json"

type schema = map[string]any

// Schema returns the cluster file's JSON Schema, for editors. It requires no key, since a
// site's defaults may supply any, and knows none of the rules between keys.
func Schema() ([]byte, error) {
	keys, err := Keys()
	if err != nil {
		return nil, err
	}
	root := Key{Form: Section, Keys: keys}.item()
	root["$schema"], root["title"] = "http://json-schema.org/draft-07/schema#", "kcl cluster file"
	text, err := json.MarshalIndent(root, "", "  ")
	return append(text, '\n'), err
}

func (k Key) schema() schema {
	s := k.item()
	switch list := (schema{"type": []string{"array"}, "items": s}); {
	case k.Single:
		s = schema{"anyOf": []schema{s, list}}
	case k.List:
		s = list
	}
	if s["description"] = k.Help; k.Default != nil {
		s["default"] = k.Default
	}
	return s
}

func (k Key) item() schema {
	if k.Choices != nil {
		return schema{"enum": k.Choices}
	}
	s := schema{"type": map[Form][]string{
		// kcl takes a value as it was typed, so a mode of 0644 or a flavor named 4 is text.
		Text:   {"string", "number"},
		Number: {"integer"}, Switch: {"boolean"}, Address: {"string"}, CIDR: {"string"},
		Section: {"object"}, OpenSection: {"object"}, Item: {"object", "string"},
	}[k.Form]}
	if k.Keys != nil {
		properties := schema{}
		for _, inner := range k.Keys {
			properties[inner.Name] = inner.schema()
		}
		s["properties"], s["additionalProperties"] = properties, false
	}
	return s
}
