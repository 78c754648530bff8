package look

import (
	"charm.land/bubbles/v2/textinput"
	tea "charm.land/bubbletea/v2"
)

// Prompt is a footer on which the user types a filter. Its zero value is closed.
type Prompt struct {
	input textinput.Model
	value *string
}

// Open starts editing a value, which then follows each key.
func (p *Prompt) Open(label string, value *string) {
	p.input, p.value = textinput.New(), value
	p.input.SetStyles(textinput.Styles{})
	p.input.Prompt, p.input.CharLimit = " "+label+": ", 100
	p.input.SetValue(*value)
	p.input.Focus()
}

// IsOpen reports whether keys belong to the prompt.
func (p *Prompt) IsOpen() bool { return p.value != nil }

// Update takes a key or pasted text. Enter closes the prompt, and Esc also clears the value.
func (p *Prompt) Update(msg tea.Msg) {
	switch key, _ := msg.(tea.KeyPressMsg); {
	case !p.IsOpen():
	case key.Code == tea.KeyEnter:
		p.value = nil
	case key.Code == tea.KeyEscape:
		*p.value = ""
		p.value = nil
	default:
		p.input, _ = p.input.Update(msg) // Its only command would blink the cursor.
		*p.value = p.input.Value()
	}
}

// Line draws the open prompt.
func (p *Prompt) Line(t Theme, width int) string {
	return Spread(p.input.View(), t.Keys(24, "enter", "keep", "esc", "clear"), width)
}
