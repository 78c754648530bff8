package cli

import (
	"context"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/vault"
)

const passphraseVariable = "KCL_PASSPHRASE" //nolint:gosec // It is a name.

// minPassphrase is the least length for a new file, whose passphrase can be guessed offline. Any length opens a file.
const minPassphrase = 12

// lockFlags are the flags of a command that writes an encrypted file.
type lockFlags struct {
	recipients []string
}

func (f *lockFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&f.recipients, "recipient", "r", nil,
		"encrypt to this age or SSH public key, or to those in this file; may be repeated (default: a passphrase, asked for or in "+passphraseVariable+")")
}

// vaultLock says who can open the file at path. It asks for nothing if the path cannot be written.
func (a *app) vaultLock(ctx context.Context, f lockFlags, path string) (vault.Recipients, error) {
	if err := vault.CheckNewPath(path); err != nil {
		return vault.Recipients{}, err
	}
	if len(f.recipients) > 0 {
		return vault.ReadRecipients(f.recipients)
	}
	passphrase, err := a.passphrase(ctx, "Passphrase for "+path+": ")
	if err != nil {
		return vault.Recipients{}, err
	}
	if utf8.RuneCountInString(passphrase) < minPassphrase {
		return vault.Recipients{}, usage("the passphrase is shorter than %d characters, and the file would hold every key of the cluster; nothing was written", minPassphrase).
			WithFix("Choose a longer one, such as five random words, or encrypt to a public key with --recipient.")
	}
	again, err := a.passphrase(ctx, "The same again: ")
	if err != nil {
		return vault.Recipients{}, err
	}
	if again != passphrase {
		return vault.Recipients{}, usage("the two passphrases differ, and nothing was written").WithFix("Try again.")
	}
	return vault.PassphraseRecipient(passphrase)
}

// keyFlags are the flags of a command that reads an encrypted file.
type keyFlags struct {
	identities []string
}

func (f *keyFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&f.identities, "identity", "i", nil,
		"decrypt with the age or SSH private key in this file; may be repeated (a passphrase is asked for, or read from "+passphraseVariable+")")
}

// vaultKey opens files. It asks for a passphrase only if a file needs one, and once.
func (a *app) vaultKey(ctx context.Context, f keyFlags) vault.Identities {
	typed := map[string]string{}
	return vault.Identities{Files: f.identities, Passphrase: func(prompt string) (_ string, err error) {
		if typed[prompt] == "" {
			typed[prompt], err = a.passphrase(ctx, prompt)
		}
		return typed[prompt], err
	}}
}

func (a *app) passphrase(ctx context.Context, prompt string) (string, error) {
	if passphrase := a.Getenv(passphraseVariable); passphrase != "" {
		return passphrase, nil
	}
	if !a.interactive() {
		return "", usage("a passphrase is needed, and there is no terminal to ask on").WithFix("Set %s.", passphraseVariable)
	}
	return a.askPassword(ctx, prompt)
}
