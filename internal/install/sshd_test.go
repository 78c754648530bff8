//go:build linux

package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// fakeSSHD obeys the drop-in if the configuration includes it before any other setting. The e2e suite runs the real one.
const fakeSSHD = `#!/bin/sh
! grep -q Broken "$3" || exit 255
! grep -q NeedsPassword "$3" || [ ! -e "$KCL_DROP_IN" ] || exit 255
[ "$1" = -T ] || { echo valid; exit 0; }
echo pubkeyauthentication yes
case $(grep -v '^#' "$3" | head -n 1) in
Include*) sed -n 's/^[A-Z].*/\L&/p' "$KCL_DROP_IN" ;;
*) echo passwordauthentication yes ;;
esac
`

type sshdHost struct{ dir string }

func newSSHDHost(t *testing.T, config string) sshdHost {
	t.Helper()
	h := sshdHost{t.TempDir()}
	for name, content := range map[string]string{
		"sshd": fakeSSHD, "sleep": "#!/bin/sh\n", "restorecon": "#!/bin/sh\n", "systemctl": "#!/bin/sh\necho \"$@\"\n[ \"$1\" != is-active ] || [ -n \"$SOCKET\" ]\n",
		"sshd_config": config, "kcl.conf": keysOnlyConf, "guests.inc": "Match Group guests\nPasswordAuthentication yes\n",
	} {
		if err := os.WriteFile(filepath.Join(h.dir, name), []byte(content), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return h
}

// run returns the script's output, and sshd_config as it is afterwards.
func (h sshdHost) run(t *testing.T, action string, env ...string) (out, config string, err error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "/bin/sh", "-c", sshdScript, "kcl-sshd", action)
	cmd.Env = append(env, "PATH="+h.dir+":"+os.Getenv("PATH"), "KCL_CONFIG="+h.dir+"/sshd_config", "KCL_DROP_IN="+h.dir+"/kcl.conf",
		"KCL_SSH_UNIT=ssh.service", "KCL_USER=debian", "KCL_RUN="+h.dir+"/run")
	said, err := cmd.CombinedOutput()
	text, readErr := os.ReadFile(h.dir + "/sshd_config")
	if readErr != nil {
		t.Fatal(readErr)
	}
	return string(said), string(text), err
}

func TestSSHDConfigIsEditedOnlyWhereTheDropInIsNotEnough(t *testing.T) {
	for original, edited := range map[string]bool{
		"# Stock\nInclude *.conf\n#Match User anoncvs\n": false,
		"UsePAM yes\n": true,
		"PasswordAuthentication yes\nInclude *.conf\n":               true,
		"Include *.conf\nMatch User a\nPasswordAuthentication yes\n": true,
		"Include *.conf\ninclude \"*.inc\"\n":                        true,
	} {
		h, want := newSSHDHost(t, original), original
		if edited {
			want = "Include " + h.dir + "/kcl.conf\n" + original
		}
		for range 2 {
			if out, config, err := h.run(t, ""); err != nil || config != want || !strings.Contains(out, "try-reload-or-restart ssh.service") {
				t.Errorf("%q became %q: %v: %s", original, config, err, out)
			}
		}
		if out, config, err := h.run(t, "undo"); err != nil || config != original {
			t.Errorf("%q is %q after the undo: %v: %s", original, config, err, out)
		}
	}
}

func TestAConfigThatSSHDRefusesIsNeitherEditedNorLoaded(t *testing.T) {
	h := newSSHDHost(t, "Broken\n")
	if out, config, err := h.run(t, ""); err == nil || config != "Broken\n" || strings.Contains(out, "ssh.service") || !strings.Contains(out, "security.harden") {
		t.Errorf("%v, %q: %s", err, config, out)
	}
	if out, _, err := h.run(t, "undo"); err != nil || strings.Contains(out, "ssh.service") {
		t.Errorf("turning it off: %v: %s", err, out)
	}
}

func TestADropInThatStopsSSHDIsTakenBack(t *testing.T) {
	h := newSSHDHost(t, "Include *.conf\nNeedsPassword\n")
	out, _, err := h.run(t, "")
	if _, statErr := os.Stat(h.dir + "/kcl.conf"); err == nil || statErr == nil || !strings.Contains(out, "\nrestart ssh.service") {
		t.Errorf("%v, %v: %s", err, statErr, out)
	}
}

func TestASocketActivatedSSHDIsRestartedAndNotReloaded(t *testing.T) {
	out, _, err := newSSHDHost(t, "UsePAM yes\n").run(t, "", "SOCKET=on")
	if err != nil || strings.Contains(out, "reload") || !strings.Contains(out, "try-restart ssh.service") {
		t.Errorf("%v: %s", err, out)
	}
}

func TestChoosesSSHLogins(t *testing.T) {
	for content, want := range map[string]bool{
		"PasswordAuthentication yes\n": true, "Match User a\n  kbdinteractiveauthentication=yes": true,
		"AuthenticationMethods publickey,keyboard-interactive\n": true, "AuthenticationMethods publickey\n": false,
		"PasswordAuthentication no\r\n": false, "#PasswordAuthentication yes\n": false, "MaxAuthTries 3\n": false,
	} {
		if ChoosesSSHLogins("/etc/ssh/sshd_config.d/a.conf", content) != want || ChoosesSSHLogins("/etc/ssh/ssh_config", content) {
			t.Errorf("%q: want %v, and only for sshd's files", content, want)
		}
	}
}
