# The profiles that the openstack CLI knows by name, as far as a login needs them.
# The addresses are those of openstacksdk's vendor list in August 2026.
binero: {auth: {auth_url: "https://auth.binero.cloud:5000/v3"}, region_name: europe-se-1}
citycloud: {auth: {auth_url: "https://{region_name}.citycloud.com:5000/v3/"}}
elastx: {auth: {auth_url: "https://ops.elastx.cloud:5000/v3"}, region_name: se-sto}
otc: {auth: {auth_url: "https://iam.{region_name}.otc.t-systems.com/v3"}}
ovh: {profile: "https://ovhcloud.com"}
ovh-us: {auth: {auth_url: "https://auth.cloud.ovh.us/", user_domain_name: Default, project_domain_name: Default}}
switchcloud: {auth: {auth_url: "https://identity.compute.cloud.switch.ch/v3"}}
switchengines: {auth: {auth_url: "https://keystone.cloud.switch.ch:5000/v3"}}
vexxhost: {profile: "https://vexxhost.com"}
