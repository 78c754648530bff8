package wizard

import (
	"fmt"
	"image/color"
	"slices"
	"strings"
	"testing"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/exp/golden"
)

func TestViews(t *testing.T) {
	questions := everyQuestion(t)
	for _, c := range []struct{ name, title, keys string }{
		{"region", "Which region?", ""},
		{"name-taken", "What is the cluster's name?", "demo"},
		{"images", "Which image?", ""},
		{"images-filtered", "Which image?", "CEN 199\v\r"},
		{"flavors", "Which flavor?", ""},
		{"control-plane", "How many control-plane nodes?", ""},
		{"workers-over-quota", "How many workers?", "9"},
		{"access-mistake", "Who may reach SSH and the API?", "10.0.0.0/33"},
		{"ssh-key", "Which SSH key?", ""},
		{"options", optionsTitle, ""},
		{"version", "Which Kubernetes version?", ""},
		{"add-ons", "Which add-ons?", ""},
		{"pool-flavor", "Which flavor for pool default?", ""},
		{"pool-size", "How many workers in pool batch?", ""},
		{"review", reviewTitle, ""},
		{"review-quota", reviewTitle, "\t"},
	} {
		for _, size := range [][2]int{{80, 24}, {140, 40}, {200, 60}} {
			t.Run(fmt.Sprintf("%s-%dx%d", c.name, size[0], size[1]), func(t *testing.T) {
				s, replies := show(questions[c.title], size[0], size[1])
				s.press(c.keys)
				golden.RequireEqual(t, ansi.Strip(s.View().Content))
				if len(replies) > 0 {
					t.Errorf("it was answered: %v", <-replies)
				}
			})
		}
	}
	for name, background := range map[string]color.Color{"dark": color.Black, "light": color.White} {
		t.Run(name, func(t *testing.T) {
			s, _ := show(questions["Which flavor?"], 80, 24)
			s.Update(tea.BackgroundColorMsg{Color: background})
			golden.RequireEqual(t, s.View().Content)
		})
	}
}

func TestEveryViewFillsEverySizeExactly(t *testing.T) {
	questions := everyQuestion(t)
	questions["trouble"] = question{
		page: page{topic: "cloud"}, lastErr: badInput("Fix it.", "%s", strings.Repeat("長い ", 900)),
		choices: []choice{action("again", "Try again")},
	}
	for title, q := range questions {
		s, _ := show(q, 80, 24)
		for _, size := range [][2]int{{1, 1}, {49, 30}, {50, 16}, {61, 17}, {80, 24}, {129, 34}, {130, 16}, {200, 60}} {
			s.Update(tea.WindowSizeMsg{Width: size[0], Height: size[1]})
			lines := s.lines()
			misfit := slices.ContainsFunc(lines, func(line string) bool { return ansi.StringWidth(line) != size[0] })
			text := ansi.Strip(strings.Join(lines, "\n"))
			if misfit || !s.cramped() && (len(lines) != size[1] || title == "trouble" && !strings.Contains(text, "Fix it.")) {
				t.Errorf("%s at %v:\n%s", title, size, text)
			}
		}
	}
}

func TestKeysTypedAheadCrossQuestionsButNotWaits(t *testing.T) {
	s, replies := show(question{defaultAnswer: "one"}, 80, 24)
	s.press("\rtwo\r\r")
	first := <-replies
	s.Update(asking{question{}, replies})
	if got := fmt.Sprint(first.answer, " ", (<-replies).answer); got != "one two" {
		t.Errorf("the answers are %q", got)
	}
	s.Update(waiting{})
	s.press("\r")
	s.Update(asking{question{review: &review{}}, replies})
	if len(replies) > 0 {
		t.Error("a review was agreed to before it was shown")
	}
}

// BenchmarkFilter times one key and its frame, among 2,000 images.
func BenchmarkFilter(b *testing.B) {
	s, _ := show(everyQuestion(b)["Which image?"], 200, 60)
	for i := 0; b.Loop(); i++ {
		s.press([]string{"u", "\b"}[i%2])
		s.View()
	}
}
