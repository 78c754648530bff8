package clusterfile

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"example.com/kcl/internal/redact"
	"example.com/kcl/internal/spec"
)

// IsPlaceholder reports whether text is a placeholder that `kcl config` printed in place of a secret.
func IsPlaceholder(text string) bool {
	return strings.HasPrefix(text, spec.Placeholder) && matches(`(, ID [0-9a-f]{12})?\s*`, strings.TrimPrefix(text, spec.Placeholder))
}

// placeholderFor identifies a command or a manifest by its text, since it has no name and its place in the list may change.
// The key is a secret of the cluster, so that nobody can test guesses of the text against the placeholder.
func placeholderFor(text, key string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(text))
	return fmt.Sprintf("%s, ID %.6x", spec.Placeholder, mac.Sum(nil))
}

// withUnnamedTexts returns a copy of the cluster in which replace has been applied to each command and inline manifest.
func withUnnamedTexts(c *spec.Cluster, replace func(field, text string) string) *spec.Cluster {
	edited := unnumbered(c.WithCustom(func(custom spec.Custom) spec.Custom {
		for _, commands := range [][]spec.Command{custom.PreBootstrap, custom.PostBootstrap} {
			for i, command := range commands {
				commands[i].Run = replace(command.Field, command.Run)
			}
		}
		return custom
	}))
	edited.Addons.Manifests = slices.Clone(c.Addons.Manifests)
	for i, m := range c.Addons.Manifests {
		edited.Addons.Manifests[i].Content = replace(spec.ManifestField(i), m.Content)
	}
	return edited
}

// HideCredentials returns a copy that has placeholders for the credentials in settings, and for
// each file, unit, command and inline manifest that may hold a credential. RestoreSecrets undoes that.
func HideCredentials(c *spec.Cluster, scrubber *redact.Scrubber, key string) (_ *spec.Cluster, hides bool) {
	edited, texts := withTexts(c)
	for _, t := range texts {
		if scrubber.Display(*t.content) != *t.content || redact.HoldsSecretObject(*t.content) {
			*t.content, hides = spec.Placeholder, true
		}
	}
	edited = withUnnamedTexts(edited, func(_, text string) string {
		if !scrubber.MayHoldCredential(text) {
			return text
		}
		hides = true
		return placeholderFor(text, key)
	}).WithCredentials(func(_, _ string) any {
		hides = true
		return spec.Placeholder
	})
	return edited, hides
}

// restoreCredentials puts the saved file's settings, commands and manifests where this file has placeholders for them.
func restoreCredentials(r *Resolved, saved *spec.Cluster, key string) error {
	known := map[string]string{}
	withUnnamedTexts(saved, func(_, text string) string {
		known[placeholderFor(text, key)] = text
		return text
	}).WithCredentials(func(path, credential string) any {
		known[path] = credential
		return credential
	})
	var problems Problems
	restore := func(field, id, text string) string {
		if !IsPlaceholder(text) {
			return text
		}
		if known[id] == "" || IsPlaceholder(known[id]) {
			problems = append(problems, r.Problem(field, "this is a placeholder for text that `kcl config` left out, and the cluster's state has no matching text",
				"Write the text itself, which `kcl config --show-secrets` prints."))
		}
		return known[id]
	}
	filled := withUnnamedTexts(r.Cluster, func(field, text string) string { return restore(field, strings.TrimSpace(text), text) }).
		WithCredentials(func(path, credential string) any { return restore(path, path, credential) })
	if len(problems) > 0 {
		return problems.badInput()
	}
	*r.Cluster = *filled
	return nil
}
