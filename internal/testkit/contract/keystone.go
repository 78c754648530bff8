package contract

import (
	"time"

	"github.com/gophercloud/gophercloud/v2"
)

// ownerTag stands for the tag that kcl writes on its own resources, and has the same kinds of characters.
const ownerTag = "kcl cluster demo (id 0a1b-2c3d)"

func inAnHour() string { return time.Now().Add(time.Hour).UTC().Format("2006-01-02T15:04:05.000000Z") }

func logins(w *world) {
	scope := &gophercloud.AuthScope{ProjectID: w.projectID}
	w.holds("a token names its project, roles and method", func() {
		w.token.at("token").has(object{"methods": []string{"password"}, "project": object{"name": "demo"}, "application_credential": absent})
		w.token.at("token.roles").where("name", "member").count(1)
		w.token.at("token.roles").where("name", "reader").count(1)
	})
	w.holds("a user with no role logs in without a scope", func() {
		w.logIn(w.Trustee).is(201).at("token").has(object{"project": absent, "roles": absent})
	})
	w.holds("a user's ID and a token log in", func() {
		w.logIn(gophercloud.AuthOptions{UserID: w.userID, Password: w.Member.Password, Scope: scope}).is(201).at("token.project.id").has(w.projectID)
		again := w.logIn(gophercloud.AuthOptions{TokenID: w.token.header.Get("X-Subject-Token"), Scope: scope}).is(201)
		again.at("token").has(object{"project": object{"id": w.projectID}, "expires_at": w.token.text("token.expires_at")})
		again.at("token.methods").are("", "token", "password")
	})
	w.holds("a wrong password and a foreign project look alike", func() {
		w.logIn(gophercloud.AuthOptions{UserID: w.userID, Password: "wrong"}).refused(401, "Unauthorized", "requires authentication")
		outsider := w.Other
		outsider.Scope = scope
		w.logIn(outsider).refused(401, "Unauthorized", "requires authentication")
	})
	w.holds("a token can be asked about", func() {
		w.keystone.with("X-Subject-Token", w.token.header.Get("X-Subject-Token")).get("auth/tokens").is(200).at("token.user.id").has(w.userID)
		w.keystone.with("X-Subject-Token", "junk").get("auth/tokens").refused(404, "Not Found", "")
		w.logIn(gophercloud.AuthOptions{TokenID: "junk", Scope: scope}).refused(404, "Not Found", "")
	})
	w.holds("every service refuses a bad token", func() {
		for path, s := range map[string]service{"servers": w.nova, "ports": w.neutron, "volumes": w.cinder, "pools": w.octavia} {
			s.with("X-Auth-Token", "junk").get(path).refused(401, "Unauthorized", "requires authentication")
		}
		w.glance.with("X-Auth-Token", "junk").get("images").refused(401, "Unauthorized", "could not verify")
	})
	w.holds("every service names the request in a refusal", func() {
		for path, s := range map[string]service{
			"OS-TRUST/trusts": w.keystone, "servers": w.nova, "ports": w.neutron, "images": w.glance, "volumes": w.cinder, "pools": w.octavia,
		} {
			s.get(path+"/"+unknownID).is(404).headed("X-Openstack-Request-Id", "req-")
		}
	})
	w.holds("a member looks after no users", func() {
		w.keystone.create("user", object{"name": "x"}).refused(403, "Forbidden", "identity:create_user")
		w.keystone.get("users").refused(403, "Forbidden", "identity:list_users")
		w.keystone.get("domains").refused(403, "Forbidden", "identity:list_domains")
		w.keystone.get("roles").refused(403, "Forbidden", "identity:list_roles")
		w.keystone.get("users/"+w.as(w.Trustee).userID).refused(403, "Forbidden", "identity:get_user")
	})
}

func (s session) trust(trustee string, more object) reply {
	s.keystone.w.t.Helper()
	return s.keystone.post("OS-TRUST/trusts", object{"trust": merged(object{
		"trustor_user_id": s.userID, "trustee_user_id": trustee, "project_id": s.projectID,
		"impersonation": false, "roles": []object{{"name": "member"}},
	}, more)})
}

func trusts(w *world) {
	admin := w.as(w.TrusteeAdmin)
	fields := object{"name": "x", "password": "secret", "description": ownerTag, "domain_id": admin.token.text("token.domain.id")}
	var trustee, trust string
	var delegate session
	w.holds("a trustee keeps its description, and its name is unique", func() {
		trustee = admin.keystone.create("user", fields).is(201).has(object{"password": absent}).id()
		admin.keystone.create("user", fields).refused(409, "Conflict", "Duplicate entry")
		admin.keystone.get("users?name=x&domain_id=" + admin.token.text("token.domain.id")).at("users").has([]object{{"id": trustee, "description": ownerTag}})
	})
	w.holds("a trust keeps a description, and is listed for its trustor only", func() {
		roles := []object{{"id": w.token.at("token.roles").where("name", "member").text("0.id")}}
		trust = w.trust(trustee, object{"description": ownerTag, "roles": roles}).is(201).text("trust.id")
		mine := "OS-TRUST/trusts?trustor_user_id=" + w.userID
		w.keystone.get(mine).at("trusts").has([]object{{"id": trust, "description": ownerTag, "trustee_user_id": trustee, "expires_at": nil}})
		w.keystone.get("OS-TRUST/trusts").refused(403, "Forbidden", "identity:list_trusts")
		w.as(w.Other).keystone.get(mine).refused(403, "Forbidden", "not authorized")
		w.as(w.Other).keystone.delete("OS-TRUST/trusts/"+trust).refused(403, "Forbidden", "not authorized")
	})
	w.holds("only the trustee logs in with it", func() {
		scope := &gophercloud.AuthScope{TrustID: trust}
		delegate = w.as(gophercloud.AuthOptions{UserID: trustee, Password: "secret", Scope: scope})
		delegate.token.at("token").has(object{"project": object{"id": w.projectID}, "user": object{"id": trustee}, "OS-TRUST:trust": object{"id": trust}})
		delegate.nova.get("servers").is(200)
		delegate.neutron.get("ports").is(200)
		outsider := w.Other
		outsider.Scope = scope
		w.logIn(outsider).refused(403, "Forbidden", "not authorized")
	})
	w.holds("a trust is a scope of its own", func() {
		w.keystone.post("auth/tokens", object{"auth": object{
			"identity": object{"methods": []string{"password"}, "password": object{"user": object{"id": trustee, "password": "secret"}}},
			"scope":    object{"OS-TRUST:trust": object{"id": trust}, "project": object{"id": w.projectID}},
		}}).refused(400, "Bad Request", "")
	})
	w.holds("a trust's token delegates no further", func() {
		delegate.credential(object{"name": "x"}).refused(403, "Forbidden", "not authorized")
		delegate.keystone.delete("OS-TRUST/trusts/"+trust).refused(403, "Forbidden", "not authorized")
	})
	w.holds("a trust needs a trustee, and roles that the trustor has", func() {
		w.trust("nobody", nil).refused(404, "Not Found", "Could not find user")
		w.trust(trustee, object{"roles": []object{{"name": "admin"}}}).refused(404, "Not Found", "Could not find role")
		w.trust(trustee, object{"roles": []object{{"name": "nope"}}}).refused(404, "Not Found", "Role nope is not defined")
		w.trust(trustee, object{"roles": absent}).refused(403, "Forbidden", "At least one role")
	})
	w.holds("twin trusts clash only if they expire", func() {
		twin := "OS-TRUST/trusts/" + w.trust(trustee, nil).is(201).text("trust.id")
		w.keystone.delete(twin).is(204)
		w.keystone.delete(twin).refused(404, "Not Found", "Could not find trust")
		expiry := object{"expires_at": inAnHour()}
		w.trust(trustee, expiry).is(201)
		w.trust(trustee, expiry).refused(409, "Conflict", "Duplicate entry")
	})
	w.holds("a trust goes with its trustee", func() {
		admin.keystone.delete("users/" + trustee).is(204)
		admin.keystone.delete("users/"+trustee).refused(404, "Not Found", "Could not find user")
		w.keystone.get("OS-TRUST/trusts?trustor_user_id=" + w.userID).at("trusts").count(0)
	})
}

func (s session) credential(fields object) reply {
	s.keystone.w.t.Helper()
	r := s.keystone.post("users/"+s.userID+"/application_credentials", object{"application_credential": fields})
	r.value = r.at("application_credential")
	return r
}

func loginOf(credential reply) gophercloud.AuthOptions {
	credential.w.t.Helper()
	return gophercloud.AuthOptions{ApplicationCredentialID: credential.is(201).id(), ApplicationCredentialSecret: credential.text("secret")}
}

func credentials(w *world) {
	all := "users/" + w.userID + "/application_credentials"
	auth := loginOf(w.credential(object{"name": "a", "secret": "own", "description": ownerTag, "expires_at": inAnHour()}))
	w.holds("a credential takes a secret, and never shows it again", func() {
		value{w, "the secret", auth.ApplicationCredentialSecret}.has("own")
		w.keystone.get(all).at("application_credentials").has([]object{{"name": "a", "description": ownerTag, "secret": absent, "project_id": w.projectID}})
		w.as(w.Other).keystone.get(all).refused(403, "Forbidden", "identity:list_application_credentials")
	})
	w.holds("bad credentials are refused", func() {
		w.credential(object{"name": "a"}).refused(409, "Conflict", "Duplicate entry")
		w.credential(object{"name": "b", "roles": []object{{"name": "admin"}}}).refused(400, "Bad Request", "unassigned role")
		w.credential(object{"name": "b", "expires_at": "2001-01-01T00:00:00"}).refused(400, "Bad Request", "before now")
	})
	w.holds("its login takes no scope", func() {
		w.keystone.post("auth/tokens", object{"auth": object{
			"identity": object{"methods": []string{"application_credential"}, "application_credential": object{"id": auth.ApplicationCredentialID, "secret": "own"}},
			"scope":    object{"project": object{"id": w.projectID}},
		}}).refused(401, "Unauthorized", "cannot request a scope")
	})
	w.holds("a restricted one lists credentials, and changes none", func() {
		s := w.as(auth)
		s.token.at("token").has(object{"methods": []string{"application_credential"}, "application_credential": object{"restricted": true}})
		s.keystone.get(all).is(200)
		s.credential(object{"name": "b"}).refused(403, "Forbidden", "is not allowed")
		s.keystone.delete(all+"/"+auth.ApplicationCredentialID).refused(403, "Forbidden", "is not allowed")
	})
	w.holds("an unrestricted one makes credentials that outlive it, and no trust", func() {
		parent := loginOf(w.credential(object{"name": "free", "unrestricted": true}))
		s := w.as(parent)
		child := loginOf(s.credential(object{"name": "child"}))
		s.trust(w.userID, nil).refused(403, "Forbidden", "Delegated tokens cannot manage trusts")
		w.keystone.delete(all + "/" + parent.ApplicationCredentialID).is(204)
		w.logIn(parent).refused(404, "Not Found", "Could not find Application Credential")
		w.logIn(child).is(201)
	})
	w.holds("by the default policy a reader may write", func() {
		reader := w.as(loginOf(w.credential(object{"name": "reader", "roles": []object{{"name": "reader"}}})))
		reader.token.at("token.roles").are("name", "reader")
		reader.neutron.create("network", object{}).is(201)
	})
	w.holds("a call outside the access rules is a 401", func() {
		rules := []object{
			{"service": "compute", "method": "GET", "path": "/v2.1/servers/*"},
			{"service": "network", "method": "GET", "path": "/**"},
			{"service": "network", "method": "POST", "path": "/**/security-group**"},
			{"service": "volumev3", "method": "GET", "path": "/**"},
			{"service": "load-balancer", "method": "GET", "path": "/**"},
		}
		made := w.credential(object{"name": "ruled", "access_rules": rules})
		made.at("access_rules").count(len(rules))
		s := w.as(loginOf(made))
		s.nova.get("servers/detail").is(200)
		s.neutron.get("networks").is(200)
		s.neutron.create("security_group", object{"name": "g"}).is(201)
		s.cinder.get("volumes").is(200)
		s.octavia.get("loadbalancers").is(200)
		s.nova.get("servers/x/os-interface").refused(401, "Unauthorized", "requires authentication")
		s.neutron.create("network", object{}).refused(401, "Unauthorized", "requires authentication")
		s.glance.get("images").refused(401, "Unauthorized", "could not verify")
	})
}
