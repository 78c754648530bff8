package credential

import (
	"strings"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/state"
)

// Keystone is one for all projects and regions, so a credential's mark says where its cluster is.
const projectSeparator = " in project "

func credentialTag(s *cloud.Session, o resource.Owner) string {
	return strings.TrimSpace(o.Tag() + projectSeparator + s.Project.ID + " " + s.Region)
}

func credentialOwner(description string) resource.Owner {
	tag, _, _ := strings.Cut(description, projectSeparator)
	return resource.ParseOwnerTag(tag)
}

// credentialName differs for each edition, since Keystone lets no name repeat.
func credentialName(o resource.Owner, c state.Credential) string {
	return strings.TrimSuffix(o.UniqueName()+"-"+c.Edition, "-")
}

const editionSeparator = ", edition "

func (b builder) editionTag(c state.Credential) string {
	return strings.TrimSuffix(credentialTag(b.session, b.owner)+editionSeparator+c.Edition, editionSeparator)
}

func editionOf(description string) string {
	_, edition, _ := strings.Cut(description, editionSeparator)
	return edition
}

func withoutEdition(description string) string {
	tag, _, _ := strings.Cut(description, editionSeparator)
	return tag
}
