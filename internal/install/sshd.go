package install

import (
	_ "embed"
	"regexp"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/distro"
)

var (
	//go:embed assets/sshd-keys-only.conf
	keysOnlyConf string
	//go:embed assets/kcl-sshd.sh
	sshdScript string
	//go:embed assets/kcl-sshd.service
	sshdUnitFile string
)

const (
	// KeysOnlyUnit makes sure that sshd reads KeysOnlyFile first, and confirms the result.
	KeysOnlyUnit = "kcl-sshd.service"
	// KeysOnlyFile is the drop-in that limits sshd to public keys.
	KeysOnlyFile = sshdDropIns + "/00-kcl-keys-only.conf"
	// SSHDConfig is sshd's main configuration file.
	SSHDConfig = "/etc/ssh/sshd_config"
	// KeysOnlyEnvFile exists on a node that has KeysOnlyUnit.
	KeysOnlyEnvFile = "/etc/kcl/sshd.env"
	// UndoEnforceKeysOnly is a script that reverts KeysOnlyUnit's edit of SSHDConfig.
	UndoEnforceKeysOnly = "[ ! -e " + sshdScriptPath + " ] || (set -a; . " + KeysOnlyEnvFile + "; sh " + sshdScriptPath + " undo)"

	sshdDropIns    = SSHDConfig + ".d"
	sshdScriptPath = bootstrap.BinDir + "/kcl-sshd"
)

// KeysOnly returns the drop-in, which on stock images applies from sshd's first start. reader is the unit to restart when the drop-in
// changes.
func KeysOnly(reader string) bootstrap.Config {
	dropIn := bootstrap.Text(KeysOnlyFile, keysOnlyConf).Restarts(reader)
	// The Red Hat family makes sshd's configuration readable only by root.
	dropIn.Mode = 0o600
	return bootstrap.Config{Files: []bootstrap.File{dropIn}}
}

// UndoKeysOnly returns a script that removes the drop-in from the running sshd.
func UndoKeysOnly(os distro.OS) string {
	return "rm -f " + KeysOnlyFile + "\nsystemctl try-restart " + os.SSHUnit
}

// EnforceKeysOnly returns KeysOnlyUnit, which edits sshd_config on an image where the drop-in is not enough.
func EnforceKeysOnly(os distro.OS) bootstrap.Config {
	env := map[string]string{"KCL_CONFIG": SSHDConfig, "KCL_DROP_IN": KeysOnlyFile, "KCL_SSH_UNIT": os.SSHUnit, "KCL_USER": os.User, "KCL_RUN": "/run"}
	return bootstrap.Config{
		Files: []bootstrap.File{bootstrap.Script("kcl-sshd", sshdScript), bootstrap.Env(KeysOnlyEnvFile, env)},
		Units: []bootstrap.Unit{{Name: KeysOnlyUnit, Content: sshdUnitFile, Enable: true}},
	}
}

// ChoosesSSHLogins reports whether a file configures sshd to accept more than public keys, or to demand more.
func ChoosesSSHLogins(path, content string) bool {
	if path != SSHDConfig && !bootstrap.Under(path, sshdDropIns) {
		return false
	}
	setting := regexp.MustCompile(`(?im)^[ \t]*(AuthenticationMethods|(?:Password|KbdInteractive|ChallengeResponse|GSSAPI|Hostbased)Authentication)[ \t=]+"?([^"\r\n#]*)`)
	for _, match := range setting.FindAllStringSubmatch(content, -1) {
		if value := strings.ToLower(strings.TrimSpace(match[2])); value != "no" && value != "publickey" {
			return true
		}
	}
	return false
}
