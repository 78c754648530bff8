package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
)

// explainArguments replaces cobra's messages about the arguments of a command, and of its subcommands, with sentences that give the right command.
func explainArguments(cmd *cobra.Command) {
	if check := cmd.Args; check != nil {
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			err := check(cmd, args)
			if err == nil || errors.As(err, new(*failure.Error)) {
				return err
			}
			return wrongArguments(cmd, args)
		}
	}
	for _, inner := range cmd.Commands() {
		explainArguments(inner)
	}
}

func wrongArguments(cmd *cobra.Command, args []string) error {
	path := cmd.CommandPath()
	required, most := parameters(cmd)
	switch {
	case cmd.HasSubCommands():
		return unknownCommand(cmd, args[0])
	case len(args) < len(required):
		return usage("`%s` needs %s", path, strings.Join(required, " and ")).WithFix("%s", firstExample(cmd))
	}
	extra := args[len(args)-1]
	if cmd.Flag("file") != nil && !cmd.Flag("file").Changed {
		if i := slices.IndexFunc(args, looksLikeClusterFile); i >= 0 {
			return usage("`%s` takes the cluster file with -f", path).WithFix("Run `%s`.", strings.Join(slices.Concat([]string{path}, args[:i], []string{"-f"}, args[i:]), " "))
		}
		if most == 0 {
			return usage("`%s` takes no argument: the cluster's name is in the cluster file", path).WithFix("%s", firstExample(cmd))
		}
	}
	if cmd.Flag("yes") != nil && !strings.Contains(cmd.Use, "NAME") && len(args) == most+1 {
		return usage("`%s` has one argument too many, %s", path, quoteWord(extra)).WithFix("If you mean to name the cluster, use -c. %s", firstExample(cmd))
	}
	return usage("`%s` does not take the argument %s", path, quoteWord(extra)).WithFix("%s", firstExample(cmd))
}

// parameters reads a command's usage line. It returns the arguments that are required, and how many arguments there may be.
func parameters(cmd *cobra.Command) (required []string, most int) {
	withoutFlags := regexp.MustCompile(`\[?--?[a-z]+ [A-Z]+\]?`).ReplaceAllString(cmd.Use, "")
	words := strings.Fields(withoutFlags)[1:]
	for _, word := range words {
		if !strings.HasPrefix(word, "[") {
			required = append(required, strings.TrimSuffix(word, "..."))
		}
	}
	return required, len(words)
}

func looksLikeClusterFile(arg string) bool {
	found, err := os.Stat(arg)
	return isPlainWord(arg) && (slices.Contains([]string{".yaml", ".yml"}, filepath.Ext(arg)) || err == nil && found.Mode().IsRegular())
}

func isPlainWord(arg string) bool { return regexp.MustCompile(`^[\w./~-]{1,200}$`).MatchString(arg) }

// quoteWord does not repeat an argument that may be a URL with a password.
func quoteWord(arg string) string {
	if isPlainWord(arg) {
		return fmt.Sprintf("%q", arg)
	}
	return "that was given"
}

func firstExample(cmd *cobra.Command) string {
	example, _, _ := strings.Cut(cmd.Example, "\n")
	example, _, _ = strings.Cut(example, " # ")
	return fmt.Sprintf("For example: `%s`. See `%s --help`.", strings.TrimSpace(example), cmd.CommandPath())
}

func unknownCommand(cmd *cobra.Command, name string) error {
	var names []string
	for _, inner := range cmd.Commands() {
		if slices.Contains(inner.SuggestFor, name) {
			return usage("`%s` has no command %q", cmd.CommandPath(), name).WithFix("Did you mean %q?", inner.Name())
		}
		if inner.IsAvailableCommand() {
			names = append(names, inner.Name())
		}
	}
	fix := spec.Suggest(name, names)
	if !cmd.HasParent() && spec.Closest(name, names) == "" {
		fix = fmt.Sprintf("`%s --help` lists the commands.", cmd.CommandPath())
	}
	return usage("`%s` has no command %s", cmd.CommandPath(), quoteWord(name)).WithFix("%s", fix)
}

// explainFlagError is the FlagErrorFunc of every command.
func explainFlagError(cmd *cobra.Command, err error) error {
	seeHelp := fmt.Sprintf("See `%s --help`.", cmd.CommandPath())
	if args := cmd.Flags().Args(); cmd.HasSubCommands() && len(args) > 0 {
		return unknownCommand(cmd, args[0])
	}
	if unknown, is := errors.AsType[*pflag.NotExistError](err); is {
		if unknown.GetSpecifiedShortnames() != "" {
			return usage("`%s` has no flag -%s", cmd.CommandPath(), unknown.GetSpecifiedName()).WithFix("%s", seeHelp)
		}
		var names []string
		cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
		if closest := spec.Closest(unknown.GetSpecifiedName(), names); closest != "" {
			seeHelp = fmt.Sprintf("Did you mean --%s?", closest)
		}
		return usage("`%s` has no flag --%s", cmd.CommandPath(), unknown.GetSpecifiedName()).WithFix("%s", seeHelp)
	}
	if missing, is := errors.AsType[*pflag.ValueRequiredError](err); is {
		return usage("--%s needs %s", missing.GetFlag().Name, describeValue(missing.GetFlag())).WithFix("%s", seeHelp)
	}
	if invalid, is := errors.AsType[*pflag.InvalidValueError](err); is {
		return explainInvalidValue(invalid, seeHelp)
	}
	return err
}

func explainInvalidValue(invalid *pflag.InvalidValueError, seeHelp string) error {
	f := invalid.GetFlag()
	subject := fmt.Sprintf("--%s cannot be %q", f.Name, invalid.GetValue())
	switch {
	case errors.Is(invalid, strconv.ErrRange):
		return usage("%s, which is out of range", subject).WithFix("%s", seeHelp)
	case errors.Is(invalid, strconv.ErrSyntax), f.Value.Type() == "duration":
		return usage("%s", subject).WithFix("It takes %s. %s", describeValue(f), seeHelp)
	}
	return usage("%s: %w", subject, invalid.Unwrap()).WithFix("%s", seeHelp)
}

func describeValue(f *pflag.Flag) string {
	switch kind := f.Value.Type(); {
	case kind == "duration":
		return "a duration with its unit, such as 90s, 20m or 8h"
	case kind == "bool":
		return "true or false, or no value"
	case strings.Contains(kind, "int"):
		return "a whole number"
	case strings.Contains(kind, "float"):
		return "a number"
	}
	return "a value"
}

// exclusiveFlag is the annotation of a flag that cannot be combined with others, which it lists.
const exclusiveFlag = "kcl-excludes"

func markExclusive(cmd *cobra.Command, flag string, others ...string) {
	_ = cmd.Flags().SetAnnotation(flag, exclusiveFlag, others) // The flag exists.
}

func checkExclusiveFlags(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if i := slices.IndexFunc(f.Annotations[exclusiveFlag], cmd.Flags().Changed); i >= 0 {
			err = usage("--%s and --%s cannot be used together", f.Name, f.Annotations[exclusiveFlag][i]).WithFix("Leave one of them out.")
		}
	})
	return err
}
