package manual

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/cli"
	"example.com/kcl/internal/spec/clusterfile"
)

const repository = "../../"

var (
	fencedBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	inlineCode  = regexp.MustCompile("`([^`\n]+)`")
)

func read(path string) string { return string(must(os.ReadFile(path))) }

// captures returns what the pattern's first group matches, for each match.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// filesNamed lists the repository's files whose names match the pattern. It leaves out hidden directories and what is built.
func filesNamed(pattern string) (paths []string) {
	wanted, skipped := regexp.MustCompile(pattern), regexp.MustCompile(`^(\.\w.*|bin|dist)$`)
	must(0, filepath.WalkDir(repository, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && skipped.MatchString(entry.Name()):
			return fs.SkipDir
		case !entry.IsDir() && wanted.MatchString(entry.Name()):
			paths = append(paths, path)
		}
		return nil
	}))
	return paths
}

// writtenPages lists the pages of the manual that are not generated.
func writtenPages() []string {
	return slices.Concat(
		[]string{repository + "README.md", repository + "CONTRIBUTING.md"},
		must(filepath.Glob(repository+"docs/*.md")), must(filepath.Glob(repository+"docs/contributing/*.md")))
}

// anchors returns the anchors that GitHub gives a page's headings.
func anchors(page string) (found []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range captures(`(?m)^#+ (.+)$`, fencedBlock.ReplaceAllString(page, "")) {
		found = append(found, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-"))
	}
	return found
}

// checkLink checks a path, which may end in an anchor.
func checkLink(link string) error {
	path, anchor, _ := strings.Cut(link, "#")
	if _, err := os.Stat(path); err != nil {
		return err
	}
	if anchor != "" && !slices.Contains(anchors(read(path)), anchor) {
		return fmt.Errorf("%s has no heading #%s", path, anchor)
	}
	return nil
}

func TestLinksResolve(t *testing.T) {
	checked := 0
	for _, page := range filesNamed(`\.md$`) {
		prose := inlineCode.ReplaceAllString(fencedBlock.ReplaceAllString(read(page), ""), "")
		// Only a link to another site has a colon.
		for _, link := range captures(`\]\(([^):]+)\)`, prose) {
			target := filepath.Dir(page) + "/" + link
			if strings.HasPrefix(link, "#") {
				target = page + link
			}
			checked++
			if err := checkLink(target); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
	if checked == 0 {
		t.Error("found no link")
	}
	for _, broken := range []string{"absent.md", "README.md#absent"} {
		if checkLink(repository+broken) == nil {
			t.Errorf("the link %s passes", broken)
		}
	}
}

func TestThePagesThatTheSourceNamesExist(t *testing.T) {
	for _, file := range filesNamed(`\.(go|sh)$|^Makefile$|^CONTRIBUTING\.md$`) {
		for _, link := range captures(`\b(docs/[\w/-]+\.md(?:#[\w-]+)?)`, read(file)) {
			if err := checkLink(repository + link); err != nil {
				t.Errorf("%s: %v", file, err)
			}
		}
	}
}

func TestTheManualIsShort(t *testing.T) {
	const limit = 25000
	words := 0
	for _, page := range writtenPages() {
		words += len(strings.Fields(read(page)))
	}
	if words > limit {
		t.Errorf("the manual has %d words beside the reference, and may have %d", words, limit)
	}
}

func TestTheErrorCodesAreListed(t *testing.T) {
	_, table, _ := strings.Cut(read(repository+"docs/troubleshooting.md"), "\n## Error codes\n")
	listed := captures("(?m)^\\| `([^`]+)` \\|", table)
	declared := captures(`Code += "([^"]+)"`, read(repository+"internal/failure/code.go"))
	slices.Sort(listed)
	slices.Sort(declared)
	if len(declared) == 0 || !slices.Equal(listed, declared) {
		t.Errorf("docs/troubleshooting.md lists the codes\n%q\nand package failure has\n%q", listed, declared)
	}
}

// commandLines returns the arguments of each call of kcl in a page's shell blocks and inline code.
func commandLines(page string) (lines []string) {
	// The long help, which the reference has in text blocks, has inline code too.
	prose := fencedBlock.ReplaceAllString(page, "$2")
	for _, snippet := range captures(inlineCode.String(), prose) {
		lines = append(lines, callsIn(snippet)...)
	}
	for _, block := range fencedBlock.FindAllStringSubmatch(page, -1) {
		if block[1] == "sh" {
			lines = append(lines, callsIn(strings.ReplaceAll(block[2], "\\\n", ""))...)
		}
	}
	return lines
}

func callsIn(script string) []string {
	return captures(`(?m)(?:^|[(|&;]|sudo) *(?:bin/)?kcl +([^\n|&;)<>#]+)`, script)
}

// checkCommandLine checks that the command, its flags and the key that it explains exist.
func checkCommandLine(cmd *cobra.Command, line string) error {
	line, _, _ = strings.Cut(line, " -- ")
	words := strings.Fields(line)
	// A word that starts in upper case is a placeholder.
	isName := regexp.MustCompile(`^[a-z]`).MatchString
	for len(words) > 0 && isName(words[0]) {
		i := slices.IndexFunc(cmd.Commands(), func(inner *cobra.Command) bool { return inner.Name() == words[0] })
		if i < 0 {
			break
		}
		cmd, words = cmd.Commands()[i], words[1:]
	}
	if len(words) > 0 && isName(words[0]) {
		if takesArguments := strings.Contains(cmd.Use, " "); !takesArguments {
			return fmt.Errorf("%s has no command or argument %q", cmd.CommandPath(), words[0])
		}
		if cmd.Name() == "explain" {
			_, err := clusterfile.Explain(words[0])
			return err
		}
	}
	return checkFlags(cmd, strings.Join(words, " "))
}

func checkFlags(cmd *cobra.Command, args string) error {
	// This also adds the inherited flags to cmd.Flags.
	cmd.InitDefaultHelpFlag()
	for _, name := range captures(`(?:^| )--([\w-]+)`, args) {
		if cmd.Flags().Lookup(name) == nil {
			return fmt.Errorf("%s has no flag --%s", cmd.CommandPath(), name)
		}
	}
	for _, letter := range captures(`(?:^| )-([a-zA-Z])`, args) {
		if cmd.Flags().ShorthandLookup(letter) == nil {
			return fmt.Errorf("%s has no flag -%s", cmd.CommandPath(), letter)
		}
	}
	return nil
}

func TestTheCommandsInTheManualExist(t *testing.T) {
	root := cli.Commands()
	root.InitDefaultCompletionCmd()
	checked := 0
	for _, page := range append(writtenPages(), must(filepath.Glob(directory+"*.md"))...) {
		for _, line := range commandLines(read(page)) {
			checked++
			if err := checkCommandLine(root, line); err != nil {
				t.Errorf("%s: kcl %s: %v", page, line, err)
			}
		}
	}
	if checked == 0 {
		t.Error("found no command")
	}
	for _, mistake := range []string{"absent", "rotate absent", "status --absent", "logs node-0 -Z", "explain workers.absent"} {
		if checkCommandLine(root, mistake) == nil {
			t.Errorf("%q passes", mistake)
		}
	}
}

func TestEachLongHelpIsShownAndFitsTheScreen(t *testing.T) {
	const width = 110
	var shown []string
	var collect func(*cobra.Command)
	collect = func(cmd *cobra.Command) {
		shown = append(shown, cmd.Long)
		for _, inner := range cmd.Commands() {
			collect(inner)
		}
	}
	collect(cli.Commands())
	for _, file := range must(filepath.Glob(repository + "internal/cli/help/*.txt")) {
		text := strings.TrimSpace(read(file))
		if !slices.ContainsFunc(shown, func(long string) bool { return strings.HasSuffix(long, text) }) {
			t.Errorf("no command shows %s", file)
		}
		for i, line := range strings.Split(text, "\n") {
			if len(line) > width {
				t.Errorf("%s:%d is longer than %d characters", file, i+1, width)
			}
		}
	}
}
