package fakehost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"

	"example.com/kcl/internal/node"
)

// Program is an executable. If it returns an error, that is printed and the exit status is 1.
type Program func(c Command) error

// Command is one process.
type Command struct {
	Machine *Machine
	// Args does not include the program's name.
	Args           []string
	Env            map[string]string
	Stdin          io.Reader
	Stdout, stderr io.Writer
	root           bool
	umask          *fs.FileMode
}

// Println writes a line to standard output.
func (c Command) Println(values ...any) { fmt.Fprintln(c.Stdout, values...) }

func (c Command) has(option string) bool { return slices.Contains(c.Args, option) }

// option returns the values of an option that is written as name=value.
func (c Command) option(name string) (values []string) {
	for _, arg := range c.Args {
		if value, found := strings.CutPrefix(arg, name+"="); found {
			values = append(values, value)
		}
	}
	return values
}

// operands returns the arguments that are not options.
func operands(args []string) []string {
	return slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return strings.HasPrefix(arg, "-") })
}

// exec runs a command as the login user.
func (m *Machine) exec(args []string, stdin io.Reader, stdout io.Writer) error {
	var stderr strings.Builder
	status := Command{Machine: m, Stdin: stdin, Stdout: stdout, stderr: &stderr, umask: new(fs.FileMode(0o22))}.run(args)
	if status == 0 {
		return nil
	}
	name := args[0]
	if name == "sudo" {
		name = args[2]
	}
	return &node.ExitError{Command: name, Status: int(status), Stderr: strings.TrimSpace(stderr.String())}
}

// run starts a child process, and returns its exit status.
func (c Command) run(args []string) interp.ExitStatus {
	name := path.Base(args[0])
	program := builtIn(name)
	if program == nil {
		program = c.Machine.world.Program(name)
	}
	if c.Args = args[1:]; program == nil {
		c.Machine.world.Unsupported("the command " + node.Quote(args...))
		return 127
	}
	var status interp.ExitStatus
	if err := program(c); err != nil && !errors.As(err, &status) {
		fmt.Fprintf(c.stderr, "%s: %v\n", name, err)
		return 1
	}
	return status
}

// become runs another program in this one's place.
func (c Command) become(args []string) error { return exit(c.run(args)) }

func exit(status interp.ExitStatus) error {
	if status == 0 {
		return nil
	}
	return status
}

// sh interprets a script that is given with -c or -s. A script in a file is taken to be the program of that name.
func sh(c Command) error {
	script, name, params := "", "sh", []string{"--"}
	switch c.Args[0] {
	case "-s":
		text, _ := io.ReadAll(c.Stdin) // It is in memory.
		script = string(text)
	case "-ec":
		params = []string{"-e", "--"}
		fallthrough
	case "-c":
		if script = c.Args[1]; len(c.Args) > 2 {
			name, params = c.Args[2], append(params, c.Args[3:]...)
		}
	default:
		return c.become(c.Args)
	}
	if name == "" {
		// The interpreter would put its own name in place of an empty $0.
		script = strings.ReplaceAll(script, "$0", "")
	}
	parsed, err := syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(strings.NewReader(script), name)
	if err != nil {
		return err
	}
	c.umask = new(*c.umask)
	disk := c.Machine.Disk
	runner, err := interp.New(
		interp.Env(expand.ListEnviron("HOME=/root", "PATH=/nonexistent")), interp.Dir("/"), interp.Params(params...), interp.StdIO(nil, c.Stdout, c.stderr),
		interp.CallHandler(c.preferBinaries), interp.OpenHandler(c.open),
		// The next handler would start a real process, so it is never called.
		interp.ExecHandlers(func(interp.ExecHandlerFunc) interp.ExecHandlerFunc { return c.spawn }),
		interp.StatHandler(func(_ context.Context, name string, _ bool) (fs.FileInfo, error) { return disk.stat(name) }),
		interp.ReadDirHandler2(func(_ context.Context, name string) ([]fs.DirEntry, error) { return disk.readDir(name), nil }),
	)
	if err != nil {
		return err
	}
	return runner.Run(context.Background(), parsed)
}

// preferBinaries replaces the shell functions that need tools such as awk or flock, and umask, which the interpreter lacks.
func (c Command) preferBinaries(_ context.Context, args []string) ([]string, error) {
	if slices.Contains([]string{"umask", "keep_copy", "holding", "add_key", "remove_key"}, args[0]) || c.Machine.world.Program(args[0]) != nil {
		return append([]string{"/bin/" + args[0]}, args[1:]...), nil
	}
	return args, nil
}

func (c Command) spawn(ctx context.Context, args []string) error {
	shell := interp.HandlerCtx(ctx)
	c.Stdin, c.Stdout, c.stderr = cmp.Or(shell.Stdin, c.Stdin), shell.Stdout, shell.Stderr
	return c.become(args)
}

func (c Command) read(name string) (string, error) {
	switch f := c.Machine.Disk.find(name); {
	case f == nil:
		return "", &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	case !c.root && f.mode&0o004 == 0:
		return "", &fs.PathError{Op: "open", Path: name, Err: fs.ErrPermission}
	default:
		return f.content, nil
	}
}

// open serves a redirection.
func (c Command) open(_ context.Context, name string, flag int, _ fs.FileMode) (io.ReadWriteCloser, error) {
	disk := c.Machine.Disk
	switch {
	case name == "/dev/null":
		return redirection{Reader: strings.NewReader("")}, nil
	case flag == os.O_RDONLY:
		content, err := c.read(name)
		return redirection{Reader: strings.NewReader(content)}, err
	case !c.root:
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrPermission}
	case !disk.Has(name):
		disk.Write(name, 0o666&^*c.umask, "")
	case flag&os.O_TRUNC != 0:
		disk.Write(name, disk.find(name).mode, "")
	}
	return redirection{disk: disk, name: name}, nil
}

type redirection struct {
	io.Reader
	// disk is nil if writes are discarded.
	disk *Disk
	name string
}

func (r redirection) Write(p []byte) (int, error) {
	if r.disk != nil {
		r.disk.Write(r.name, r.disk.find(r.name).mode, r.disk.Read(r.name)+string(p))
	}
	return len(p), nil
}

func (redirection) Close() error { return nil }

// env runs a program with further variables.
func env(c Command) error {
	c.Env = maps.Collect(maps.All(c.Env))
	for i, arg := range c.Args {
		name, value, assigns := strings.Cut(arg, "=")
		if !assigns {
			return c.become(c.Args[i:])
		}
		c.Env[name] = value
	}
	return nil
}
