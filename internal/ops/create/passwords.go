package create

import (
	"example.com/kcl/internal/cloud"
)

// PasswordError asks for a password or passcode. After Guide.GivePassword, the call that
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
	// used lists the prompts that were answered during the present call.
	used []string
}

func (p *passwords) lookUp(prompt string) (string, error) {
	if password, ok := p.typed[prompt]; ok {
		p.used = append(p.used, prompt)
		return password, nil
	}
	return "", &PasswordError{Prompt: prompt}
}

// judge takes the outcome of a call that logged in, and turns the refusal of
// what was typed into a request to type it again. Keystone does not say which of
// a password and a passcode was wrong, so both go.
func (p *passwords) judge(err error) error {
	used := p.used
	p.used = nil
	switch {
	case err == nil:
		p.untried = ""
	case len(used) > 0 && cloud.Rejected(err):
		for _, prompt := range used {
			delete(p.typed, prompt)
		}
		err, p.untried = &PasswordError{Prompt: used[0], Rejected: p.untried != ""}, ""
	}
	return err
}
