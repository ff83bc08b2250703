// Package cli has what the example commands share: their exit codes, the flags that name a pod and
// its cluster, and a way to follow that pod.
package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
)

// The exit codes other than 0.
const (
	ExitOther    = 1
	ExitBadInput = 2
	ExitRecreate = 3
	ExitStalled  = 4
)

type exitError struct {
	code int
	error
}

// Exit gives err an exit code.
func Exit(code int, err error) error { return exitError{code, err} }

// BadInput returns an error with the code [ExitBadInput].
func BadInput(format string, args ...any) error {
	return Exit(ExitBadInput, fmt.Errorf(format, args...))
}

// Main calls run with a context that an interrupt ends, and exits with its code.
func Main(run func(ctx context.Context, args []string, stdout, stderr io.Writer) int) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

// Report prints err, if it is a failure, and returns the exit code.
func Report(stderr io.Writer, program string, err error) int {
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return 0
	}
	_, _ = fmt.Fprintf(stderr, "%s: %v\n", program, err)
	exit := exitError{code: ExitOther}
	errors.As(err, &exit)
	return exit.code
}

// Parse reads args, which may only be flags, and returns the names of those that were given. For -h
// it writes usage and the flags to help, and returns [flag.ErrHelp].
func Parse(set *flag.FlagSet, args []string, usage string, help io.Writer) (given map[string]bool, err error) {
	set.SetOutput(io.Discard)
	switch err := set.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		_, _ = io.WriteString(help, usage)
		set.SetOutput(help)
		set.PrintDefaults()
		return nil, err
	case err != nil:
		return nil, BadInput("%w; see -h", err)
	case set.NArg() > 0:
		return nil, BadInput("unexpected argument %q; see -h", set.Arg(0))
	}
	given = map[string]bool{}
	set.Visit(func(f *flag.Flag) { given[f.Name] = true })
	return given, nil
}
