package cli

import (
	"context"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/vault"
)

const passphraseVariable = "KCL_PASSPHRASE" //nolint:gosec // It is the name of a variable.

// minPassphrase is the minimum length for a new file, whose passphrase can be guessed offline. Any length opens a file.
const minPassphrase = 12

// addRecipientFlag adds the flag of a command that writes an encrypted file.
func addRecipientFlag(cmd *cobra.Command) *[]string {
	return cmd.Flags().StringArrayP("recipient", "r", nil,
		"encrypt to this age or SSH public key, or to those in this file; may be repeated (default: a passphrase, asked for or in "+passphraseVariable+")")
}

// addIdentityFlag adds the flag of a command that reads an encrypted file.
func addIdentityFlag(cmd *cobra.Command) *[]string {
	return cmd.Flags().StringArrayP("identity", "i", nil,
		"decrypt with the age or SSH private key in this file; may be repeated (a passphrase is asked for, or read from "+passphraseVariable+")")
}

// readRecipients returns the recipients of a new file: the public keys or, if there are none, a passphrase.
// It asks for nothing if the path cannot be written.
func readRecipients(ctx context.Context, a *app, publicKeys []string, path string) (vault.Recipients, error) {
	if err := vault.CheckNewPath(path); err != nil {
		return vault.Recipients{}, err
	}
	if len(publicKeys) > 0 {
		return vault.ReadRecipients(publicKeys)
	}
	passphrase, err := readPassphrase(ctx, a, "Passphrase for "+path+": ")
	if err != nil {
		return vault.Recipients{}, err
	}
	if utf8.RuneCountInString(passphrase) < minPassphrase {
		return vault.Recipients{}, usage("the passphrase is shorter than %d characters, and the file would hold every key of the cluster; nothing was written", minPassphrase).
			WithFix("Choose a longer passphrase, such as five random words, or encrypt to a public key with --recipient.")
	}
	again, err := readPassphrase(ctx, a, "Repeat the passphrase: ")
	if err != nil {
		return vault.Recipients{}, err
	}
	if again != passphrase {
		return vault.Recipients{}, usage("the two passphrases differ, and nothing was written").WithFix("Try again.")
	}
	return vault.PassphraseRecipient(passphrase)
}

// identities returns what decrypts files. It asks for a passphrase only if a file needs one, and only once.
func identities(ctx context.Context, a *app, files []string) vault.Identities {
	typed := map[string]string{}
	return vault.Identities{Files: files, Passphrase: func(prompt string) (_ string, err error) {
		if typed[prompt] == "" {
			typed[prompt], err = readPassphrase(ctx, a, prompt)
		}
		return typed[prompt], err
	}}
}

func readPassphrase(ctx context.Context, a *app, prompt string) (string, error) {
	if passphrase := a.process.Getenv(passphraseVariable); passphrase != "" {
		return passphrase, nil
	}
	if !a.console.Interactive() {
		return "", usage("a passphrase is needed, and there is no terminal to prompt on").WithFix("Set %s.", passphraseVariable)
	}
	return a.console.ReadPassword(ctx, prompt)
}
