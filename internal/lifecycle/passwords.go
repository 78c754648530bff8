package lifecycle

import (
	"net/http"

	"example.com/kcl/internal/cloud"
)

// PasswordError asks for a password. After Guide.GivePassword, the call that
// returned it can be made again. Asking between calls keeps the time that a
// person takes out of every deadline.
type PasswordError struct {
	Prompt string
	// Rejected is set if the cloud refused the last one.
	Rejected bool
}

func (e *PasswordError) Error() string { return "a password is needed" }

// passwords keeps what was typed, in memory alone, by the prompt that it answers.
type passwords struct {
	typed map[string]string
	// untried is the prompt of a password that has not been seen to work.
	untried string
}

func (p *passwords) lookUp(prompt string) (string, error) {
	if password, ok := p.typed[prompt]; ok {
		return password, nil
	}
	return "", &PasswordError{Prompt: prompt}
}

// judge takes the outcome of a call that logged in, and turns the refusal of a
// typed password into a request for another.
func (p *passwords) judge(err error) error {
	switch {
	case err == nil:
		p.untried = ""
	case p.untried != "" && cloud.Status(err) == http.StatusUnauthorized:
		delete(p.typed, p.untried)
		err, p.untried = &PasswordError{Prompt: p.untried, Rejected: true}, ""
	}
	return err
}
