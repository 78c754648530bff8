//go:build !linux || !e2e

package sandbox

import "testing"

func runTests(m *testing.M) int { return m.Run() }
