package nova

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/google/uuid"

	"example.com/kcl/internal/sandbox/api/rest"
)

const (
	// maxUserData counts characters of base64, which makes 49,149 bytes.
	maxUserData = 65535
	maxText     = 255
	maxHostname = 63
)

type serverInput struct {
	Name        string            `json:"name"`
	Hostname    string            `json:"hostname"`
	Description string            `json:"description"`
	ImageID     string            `json:"imageRef"`
	FlavorID    string            `json:"flavorRef"`
	Zone        string            `json:"availability_zone"`
	KeyName     string            `json:"key_name"`
	UserData    string            `json:"user_data"`
	Metadata    map[string]string `json:"metadata"`
	Tags        []string          `json:"tags"`
	MinCount    int               `json:"min_count"`
	MaxCount    int               `json:"max_count"`
	ConfigDrive truth             `json:"config_drive"`
	Networks    json.RawMessage   `json:"networks"`
	Groups      []struct {
		Name string `json:"name"`
	} `json:"security_groups"`
	Disks []mapping `json:"block_device_mapping_v2"`
}

// invalidField words a refusal as Nova does: with the value in it twice, whatever secrets that holds.
func invalidField(field, value, problem string) error {
	return rest.BadRequest("Invalid input for field/attribute %s. Value: %s. '%[2]s' %s", field, value, problem)
}

func (s *creationService) decodeServer(r *rest.Request) (serverInput, error) {
	var in serverInput
	if err := r.Decode("server", &in); err != nil {
		return in, err
	}
	return in, cmp.Or(
		checkProperties(r), checkName(in.Name), checkImageRef(in.ImageID), checkHostname(in.Hostname),
		checkMetadata(in.Metadata), checkTags(in.Tags), in.checkOffered(s.state.config.Zones),
	)
}

// checkProperties holds the body to the attributes of its microversion.
func checkProperties(r *rest.Request) error {
	introduced := map[string]int{
		"name": 1, "imageRef": 1, "flavorRef": 1, "availability_zone": 1, "key_name": 1, "user_data": 1, "metadata": 1,
		"min_count": 1, "max_count": 1, "config_drive": 1, "networks": 1, "security_groups": 1, "block_device_mapping_v2": 1,
		"adminPass": 1, "accessIPv4": 1, "accessIPv6": 1, "OS-DCF:diskConfig": 1, "description": 19, "tags": 52, "hostname": 90,
	}
	required, optional := []string{"name", "flavorRef"}, []string{}
	if atLeast(r, 37) {
		required = append(required, "networks")
	}
	for name, minor := range introduced {
		if atLeast(r, minor) {
			optional = append(optional, name)
		}
	}
	return checkObject(r, "server", required, optional)
}

// checkObject holds a member of the body to the given attributes.
func checkObject(r *rest.Request, member string, required, optional []string) error {
	var body map[string]json.RawMessage
	if err := r.Decode(member, &body); err != nil {
		return err
	}
	refuse := func(problem string) error {
		return rest.BadRequest("Invalid input for field/attribute %s. Value: %s. %s", member, r.Payload, problem)
	}
	for _, name := range required {
		if body[name] == nil {
			return refuse("'" + name + "' is a required property")
		}
	}
	for name := range body {
		if !slices.Contains(required, name) && !slices.Contains(optional, name) {
			return refuse("Additional properties are not allowed ('" + name + "' was unexpected)")
		}
	}
	return nil
}

// checkOffered refuses what is well formed, but not there.
func (in serverInput) checkOffered(zones []string) error {
	switch {
	case in.Zone != "" && !slices.Contains(zones, in.Zone):
		return rest.BadRequest("The requested availability zone is not available")
	case in.KeyName != "":
		return rest.BadRequest("Invalid key_name provided.")
	case in.MinCount > 1 || in.MaxCount > 1:
		return rest.BadRequest("The sandbox makes one server per request.")
	}
	return nil
}

func checkName(name string) error {
	unprintable := func(c rune) bool { return c > 0xFFFF || !unicode.IsGraphic(c) }
	if name == "" || utf8.RuneCountInString(name) > maxText || name != strings.TrimSpace(name) || strings.ContainsFunc(name, unprintable) {
		return rest.BadRequest("An invalid 'name' value was provided. The name must be: " +
			"printable characters. Can not start or end with whitespace.")
	}
	return nil
}

func checkImageRef(ref string) error {
	if ref != "" && uuid.Validate(ref) != nil {
		return invalidField("imageRef", ref, "is not valid under any of the given schemas")
	}
	return nil
}

func checkHostname(hostname string) error {
	if hostname != "" && !regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9-]{0,61}[a-zA-Z0-9]$`).MatchString(hostname) {
		return invalidField("hostname", hostname, "is not a valid hostname")
	}
	return nil
}

// hostnameFor derives a hostname from a server's name. It is empty if nothing of the name is usable.
func hostnameFor(name string) string {
	kept := []rune(strings.Map(func(c rune) rune {
		switch {
		case c == ' ' || c == '_' || c == '.' || c == '-':
			return '-'
		case c <= unicode.MaxLatin1 && (unicode.IsLetter(c) || unicode.IsDigit(c)):
			return unicode.ToLower(c)
		}
		return -1
	}, name))
	return strings.Trim(string(kept[:min(len(kept), maxHostname)]), "-")
}

func decodeUserData(encoded string) ([]byte, error) {
	if len(encoded) > maxUserData {
		return nil, invalidField("user_data", encoded, "is too long")
	}
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return nil, invalidField("user_data", encoded, "is not a 'base64'")
	}
	return data, nil
}
