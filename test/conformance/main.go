// Conformance holds the steps of scripts/conformance.sh that a shell does badly.
//
//	conformance build DIR   links upstream's suite, ginkgo, kubectl and images.tar into DIR
//	conformance left-out    prints a regular expression for the tests that cannot run
//	conformance count DIR   prints the results in ginkgo's JSON reports in DIR
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	switch {
	case len(args) == 2 && args[0] == "build":
		return build(ctx, args[1])
	case len(args) == 1 && args[0] == "left-out":
		_, err := fmt.Println(leftOutPattern())
		return err
	case len(args) == 2 && args[0] == "count":
		return countReports(os.Stdout, os.DirFS(args[1]))
	}
	return errors.New("unknown arguments; run `make test-conformance`, which calls this program")
}
