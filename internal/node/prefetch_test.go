package node

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestAMemoAsksAheadOnceAndKeepsNoFailure(t *testing.T) {
	var asked []string
	ask := func(_ context.Context, names []string) ([]string, error) {
		question := strings.Join(names, " ")
		if asked = append(asked, question); len(asked) == 2 {
			return nil, errors.New("lost")
		}
		return strings.Fields(strings.ToUpper(question)), nil
	}
	m := &memo[string]{likely: func() []string { return []string{"b", "a"} }}
	for _, c := range [][2]string{{"c a", "[C A] <nil>"}, {"b b", "[B B] <nil>"}, {"a d", "[] lost"}, {"d a", "[D A] <nil>"}} {
		if got := strings.TrimSpace(fmt.Sprintln(m.recall(t.Context(), strings.Fields(c[0]), ask))); got != c[1] {
			t.Errorf("%q gave %s", c[0], got)
		}
	}
	if got := strings.Join(asked, ", "); got != "a b c, d, d" {
		t.Errorf("asked %s", got)
	}
}
