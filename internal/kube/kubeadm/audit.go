package kubeadm

import (
	_ "embed"
	"path"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
)

//go:embed assets/audit-policy.yaml
var auditPolicy string

const (
	auditPolicyFlag = "audit-policy-file"
	auditPathFlag   = "audit-log-path"
	auditPolicyFile = apiServerConfigDir + "/audit-policy.yaml"
	auditLogFile    = "/var/log/kcl-audit/audit.log"
)

// auditLog adds nothing to a user's own policy, which may log what must not be written to a disk.
func auditLog(cluster *spec.Cluster) additions {
	own := userFlags(cluster)
	if !cluster.Security.Audit || own.has(auditPolicyFlag) {
		return additions{}
	}
	audit := configFile(auditPolicyFlag, auditPolicyFile, auditPolicy)
	// These limits are the lowest that the CIS benchmark accepts. Compression keeps the rotated files small.
	audit.flags = append(audit.flags, Flags{
		{auditPathFlag, auditLogFile}, {"audit-log-maxage", "30"}, {"audit-log-maxbackup", "10"}, {"audit-log-maxsize", "100"}, {"audit-log-compress", "true"},
	}...)
	if !own.has(auditPathFlag) {
		audit.logDir = path.Dir(auditLogFile)
	}
	return audit
}

// AuditLogPath returns where a control-plane node keeps its audit log. Its error says why there is none that kcl can read.
func AuditLogPath(cluster *spec.Cluster) (string, error) {
	all := append(auditLog(cluster).flags, userFlags(cluster)...)
	file, _ := all.Lookup(auditPathFlag)
	format, _ := all.Lookup("audit-log-format")
	switch {
	case !all.has(auditPolicyFlag):
		return "", failure.New(failure.Refused, "cluster %s keeps no audit log", cluster.Name).
			WithFix("Set security.audit to true in its file, and run `kcl apply`.")
	case !path.IsAbs(file):
		return "", failure.New(failure.Refused, "the API server has your own audit settings, and they name no log file").
			WithFix("Set %s in api.extraArgs to the path of a file, and run `kcl apply`.", auditPathFlag)
	case format != "" && format != "json":
		return "", failure.New(failure.Refused, "the audit log has the format %s, and kcl reads only json", format).
			WithFix("Read it with `kcl ssh NODE -- sudo tail %s`.", hostPathOf(cluster, file))
	}
	return hostPathOf(cluster, file), nil
}
