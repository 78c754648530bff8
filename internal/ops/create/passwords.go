package create

import "example.com/kcl/internal/cloud"

// PasswordError asks for a password or passcode. After Guide.GivePassword, the call that returned it can be repeated.
// Asking between calls keeps the time that the user takes out of every deadline.
type PasswordError struct {
	Prompt string
	// Rejected is set if the cloud refused the last one.
	Rejected bool
}

func (e *PasswordError) Error() string { return "a password is needed" }

// passwords keeps what was typed, only in memory, by the prompt that it answers.
type passwords struct {
	typed map[string]string
	// untried is the prompt of a password that has not been seen to work.
	untried string
	// used lists the prompts that were answered during the current call.
	used []string
}

func (p *passwords) lookUp(prompt string) (string, error) {
	if password, ok := p.typed[prompt]; ok {
		p.used = append(p.used, prompt)
		return password, nil
	}
	return "", &PasswordError{Prompt: prompt}
}

// afterLogin takes the error of a call that logged in, and turns a rejected password into a request to type it again.
// Keystone does not say whether the password or the passcode was wrong, so both are forgotten.
func (p *passwords) afterLogin(err error) error {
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
