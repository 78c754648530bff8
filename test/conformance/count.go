package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strings"
)

// spec is one test in ginkgo's JSON report, or one of the suite's setup steps.
type spec struct {
	ContainerHierarchyTexts []string
	LeafNodeText            string
	State                   string
	// Failure also holds the reason that a test gave for skipping itself.
	Failure struct{ Message string }
}

func (s spec) name() string {
	return strings.Join(append(slices.Clone(s.ContainerHierarchyTexts), s.LeafNodeText), " ")
}

// countReports prints the counts of both runs, and fails unless some tests ran and all of those passed.
func countReports(out io.Writer, reports fs.FS) error {
	var passed, failed int
	for _, run := range []struct{ file, tag string }{{"conformance.json", "Conformance"}, {"network-policy.json", "Feature:NetworkPolicy"}} {
		specs, err := readReport(reports, run.file)
		if err != nil {
			return fmt.Errorf("cannot read ginkgo's report %s: %w; ginkgo's output above says why", run.file, err)
		}
		p, f := count(out, run.tag, specs)
		passed, failed = passed+p, failed+f
	}
	switch {
	case failed > 0:
		return errors.New("not every test passed; run one again with FOCUS set to a part of its name")
	case passed == 0:
		return errors.New("no test ran; check ginkgo's output above, and that FOCUS matches a test's name")
	}
	return nil
}

func readReport(reports fs.FS, name string) (specs []spec, err error) {
	report, err := fs.ReadFile(reports, name)
	if err != nil {
		return nil, err
	}
	var suites []struct{ SpecReports []spec }
	err = json.Unmarshal(report, &suites)
	for _, suite := range suites {
		specs = append(specs, suite.SpecReports...)
	}
	return specs, err
}

// count prints how the tests with a tag fared. ginkgo's own summary does not tell a
// test that skipped itself from one that was not selected, and the former is a failure here.
func count(out io.Writer, tag string, specs []spec) (passed, failures int) {
	excluded := regexp.MustCompile(leftOutPattern())
	var omitted, notRun int
	var failed []string
	for _, s := range specs {
		switch name := s.name(); {
		case !strings.Contains(name, "["+tag+"]"):
		case s.State == "passed":
			passed++
		case s.State != "skipped" || s.Failure.Message != "":
			failed = append(failed, s.State+": "+name)
		case excluded.MatchString(name):
			omitted++
		default:
			notRun++
		}
	}
	fmt.Fprintf(out, "%s: %d passed, %d failed, %d left out and %d not run, of %d\n",
		tag, passed, len(failed), omitted, notRun, passed+len(failed)+omitted+notRun)
	slices.Sort(failed)
	for _, line := range failed {
		fmt.Fprintln(out, "  "+line)
	}
	return passed, len(failed)
}
