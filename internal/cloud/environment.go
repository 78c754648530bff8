package cloud

import "strings"

// environmentKeys lists the settings that have an OS_* variable, old names first.
func environmentKeys() []string {
	keys := strings.Fields(`tenant_id tenant_name auth_plugin auth_token endpoint_type
		auth_url auth_type auth_methods username user_id password passcode token trust_id system_scope
		project_id project_name domain_id domain_name default_domain default_domain_id default_domain_name
		user_domain_id user_domain_name project_domain_id project_domain_name
		application_credential_id application_credential_name application_credential_secret
		identity_provider protocol client_id client_secret openid_scope access_token access_token_type
		discovery_endpoint access_token_endpoint device_authorization_endpoint code_challenge_method idp_otp_key code redirect_uri
		region_name interface cacert cert key insecure verify`)
	for _, service := range strings.Fields("identity compute network image block_storage volumev3 volume load_balancer") {
		for _, setting := range strings.Fields("endpoint_type interface endpoint endpoint_override region_name service_type service_name") {
			keys = append(keys, service+"_"+setting)
		}
	}
	return keys
}

// variable reads a setting's variable, less the CR that an openrc saved on Windows leaves.
func variable(getenv func(string) string, key string) string {
	return strings.TrimSuffix(getenv("OS_"+strings.ToUpper(key)), "\r")
}

func (e *Entry) absorbEnvironment() {
	for _, key := range environmentKeys() {
		e.set(key, variable(e.getenv, key))
	}
}

// secret returns a secret of the entry or else of the environment, unless the
// variables beside it show that it is for another user or cloud.
func (e *Entry) secret(key string) string {
	if value := e.settings[key]; value != "" {
		return value
	}
	own, _ := e.authURL() // An entry with no address has failed before this.
	if address := strings.TrimSpace(e.getenv("OS_AUTH_URL")); address != "" && Host(address) != Host(own) {
		return ""
	}
	if user := strings.TrimSpace(e.getenv("OS_USERNAME")); user != "" && user != e.settings["username"] {
		return ""
	}
	return variable(e.getenv, key)
}
