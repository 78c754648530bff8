package cloud

import "strings"

// LeadsTo reports whether the entry's settings name that project at that Keystone address. It makes no request,
// so it is false for an entry that names no project, such as one with an application credential.
func (e *Entry) LeadsTo(authURL, projectID, projectName string) bool {
	own, err := e.authURL()
	if err != nil || withoutVersion(own) != withoutVersion(authURL) {
		return false
	}
	if id := e.settings["project_id"]; id != "" && projectID != "" {
		return id == projectID
	}
	return projectName != "" && e.settings["project_name"] == projectName
}

// SameProject reports whether the settings of two entries name one project.
func (e *Entry) SameProject(other *Entry) bool {
	address, err := other.authURL()
	return err == nil && e.LeadsTo(address, other.settings["project_id"], other.settings["project_name"])
}

func withoutVersion(authURL string) string {
	for _, suffix := range []string{"/", "/v3", "/v2.0"} {
		authURL = strings.TrimSuffix(authURL, suffix)
	}
	return authURL
}
