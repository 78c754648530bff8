package fakehost

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"mvdan.cc/sh/v3/interp"
)

// builtIn returns a program of the operating system, or a function of one of package node's scripts.
// Each supports only the options that kcl uses.
func builtIn(name string) Program {
	switch name {
	case "true", "sync", "mkdir", "rmdir", "sleep", "install", "systemd-sysusers":
		return func(Command) error { return nil }
	case "false":
		return func(Command) error { return interp.ExitStatus(1) }
	case "sudo":
		return func(c Command) error { c.root = true; return c.become(c.Args[1:]) }
	case "timeout":
		return func(c Command) error { return c.become(c.Args[1:]) }
	case "runuser":
		return func(c Command) error { return c.become(c.Args[slices.Index(c.Args, "--")+1:]) }
	case "date":
		return func(c Command) error {
			c.Println(strings.Replace(c.Args[len(c.Args)-1][1:], "%s", strconv.FormatInt(time.Now().Unix(), 10), 1))
			return nil
		}
	case "sh":
		return sh
	case "env":
		return env
	case "umask":
		return umask
	case "cat", "head", "grep", "cut", "sed", "base64":
		return func(c Command) error { return filter(c, name) }
	case "cp", "mv", "ln", "rm", "touch":
		return func(c Command) error { return changeFiles(c, name) }
	case "tr":
		return translate
	case "stat":
		return stat
	case "systemctl":
		return systemctl
	case "systemd-run":
		return systemdRun
	case "journalctl":
		return journalctl
	case "restart", "reload":
		verb := map[string]string{"restart": "try-restart", "reload": "try-reload-or-restart"}[name]
		return func(c Command) error { return c.Machine.Systemd.control(verb, c.Args[0]) }
	case "adopt":
		return adopt
	case "keep_copy":
		return keepCopy
	case "holding", "add_key", "remove_key":
		return func(c Command) error { return editLoginKeys(c, name) }
	}
	return nil
}

func umask(c Command) error {
	mask, err := strconv.ParseUint(c.Args[0], 8, 32)
	*c.umask = fs.FileMode(mask)
	return err
}

// input returns the content of the files or, with none, standard input.
func (c Command) input(files []string) (text string, err error) {
	if len(files) == 0 {
		data, err := io.ReadAll(c.Stdin)
		return string(data), err
	}
	for _, name := range files {
		content, readErr := c.read(name)
		text, err = text+content, errors.Join(err, readErr)
	}
	return text, err
}

// filter is one of the programs that read text and print some of it.
func filter(c Command, name string) error {
	files, argument := operands(c.Args), ""
	if name == "head" || name == "grep" || name == "sed" {
		argument, files = files[0], files[1:]
	}
	text, err := c.input(files)
	if name == "sed" && c.has("-i") {
		parts := strings.Split(strings.NewReplacer(`\(`, "(", `\)`, ")", `\1`, "${1}").Replace(argument), "|")
		c.Machine.Disk.Write(files[0], 0o600, regexp.MustCompile("(?m)"+parts[1]).ReplaceAllString(text, parts[2]))
		return err
	}
	switch name {
	case "head":
		size, _ := strconv.Atoi(argument) // kcl passes a number.
		text = text[:min(size, len(text))]
	case "grep":
		if !slices.Contains(strings.Split(text, "\n"), argument) {
			return interp.ExitStatus(1)
		} else if text = argument + "\n"; strings.Contains(c.Args[0], "q") {
			text = ""
		}
	case "cut":
		words := strings.Fields(text)
		text = strings.Join(words[:min(len(words), 2)], " ") + "\n"
	case "base64":
		data, decodeErr := base64.StdEncoding.DecodeString(text)
		text, err = string(data), decodeErr
	case "sed":
		text, err = sed(argument, text, err)
	}
	fmt.Fprint(c.Stdout, text)
	return err
}

// translate is tr for one character, which may be written as \0 or \n.
func translate(c Command) error {
	text, err := c.input(nil)
	from := strings.NewReplacer(`\0`, "\x00", `\n`, "\n").Replace(c.Args[0])
	fmt.Fprint(c.Stdout, strings.ReplaceAll(text, from, c.Args[1]))
	return err
}

// sed knows three scripts for -n: print a range of lines, print the lines with a substitution, and number the matching lines.
func sed(script, text string, readErr error) (out string, _ error) {
	parts, inRange := strings.Split(script, "/"), false
	for i, line := range slices.Collect(strings.Lines(text)) {
		switch {
		case strings.HasPrefix(script, `\|`):
			if strings.Contains(line, strings.Split(script, "|")[1]) {
				out += strconv.Itoa(i+1) + "\n"
			}
		case len(parts) == 4 && parts[0] == "s":
			if pattern := regexp.MustCompile(parts[1]); pattern.MatchString(line) {
				out += pattern.ReplaceAllLiteralString(line, parts[2])
			}
		case len(parts) == 5 && parts[2] == ",":
			if inRange = inRange || strings.HasPrefix(line, parts[1][1:]); inRange {
				out, inRange = out+line, !strings.HasPrefix(line, parts[3][1:])
			}
		default:
			return "", fmt.Errorf("the fake host does not know the script %q", script)
		}
	}
	return out, readErr
}

// changeFiles is one of the programs that make, move or remove files.
func changeFiles(c Command, name string) error {
	disk, files := c.Machine.Disk, operands(c.Args)
	switch {
	case !c.root:
		return fs.ErrPermission
	case name == "rm":
		for _, f := range files {
			disk.Remove(f)
		}
	case name == "touch":
		if !disk.Has(files[0]) {
			disk.Write(files[0], 0o666&^*c.umask, "")
		}
	case name == "ln":
		disk.put(files[1], &file{link: files[0]})
	case !disk.Has(files[0]):
		return fmt.Errorf("%s: %w", files[0], fs.ErrNotExist)
	default:
		if disk.put(files[1], disk.find(files[0])); name == "mv" {
			disk.Remove(files[0])
		}
	}
	return nil
}

// stat describes files with -c, and with -f a file system that has plenty of room.
func stat(c Command) (err error) {
	args := operands(c.Args)
	for _, name := range args[1:] {
		info, statErr := c.Machine.Disk.stat(name)
		switch {
		case c.has("-f"):
			c.Println(strings.NewReplacer("%n", name, "%T", "cgroup2fs", "%S", "4096", "%b", "5000000", "%f", "4000000", "%a", "4000000", "%c", "1000000", "%d", "900000").Replace(args[0]))
		case statErr != nil:
			err = statErr
		default:
			c.Println(strings.NewReplacer("%n", name, "%s", strconv.FormatInt(info.Size(), 10)).Replace(args[0]))
		}
	}
	return err
}

// adopt is the function of sync.sh.
func adopt(c Command) error {
	mode, err := strconv.ParseUint(c.Args[1], 8, 32)
	c.Machine.Disk.Write(c.Args[0], fs.FileMode(mode), c.Machine.Disk.Read(c.Args[2]))
	c.Machine.Disk.Remove(c.Args[2])
	return err
}

// keepCopy is the function of keep-copy.sh.
func keepCopy(c Command) error {
	disk, incoming, old, version := c.Machine.Disk, c.Args[0], c.Args[1], c.Args[2]
	directory := path.Dir(incoming)
	defer disk.Remove(incoming)
	if strings.TrimSpace(disk.Read(directory+"-version")) != old {
		return errors.New("another run has written the copy")
	}
	disk.put(directory+"/copy.json", disk.find(incoming))
	disk.Write(directory+"-version", 0o644, version+"\n")
	return nil
}

// editLoginKeys is one of the functions of login-key.sh.
func editLoginKeys(c Command, function string) error {
	disk, name, key := c.Machine.Disk, c.Machine.authorizedKeys(), c.Args[1]
	lines := slices.Collect(strings.Lines(disk.Read(name)))
	i := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, key) })
	switch {
	case i < 0:
	case function == "holding":
		c.Println(name)
	case function == "remove_key":
		disk.Write(name, 0o600, strings.Join(slices.Delete(lines, i, i+1), ""))
	case !strings.Contains(disk.Read(name), c.Args[2]):
		disk.Write(name, 0o600, disk.Read(name)+strings.Replace(lines[i], key, c.Args[2], 1))
	}
	return nil
}
