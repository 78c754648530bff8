# The first rule that matches a request decides. Only RBAC objects are logged with their content.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
omitManagedFields: true
rules:
# Every access to a Secret is logged, whoever makes it.
- level: Metadata
  resources:
  - group: ""
    resources: [secrets]
- level: None
  nonResourceURLs: [/healthz, /healthz/*, /livez, /livez/*, /readyz, /readyz/*]
# Clients run discovery before most commands.
- level: None
  userGroups: ["system:authenticated"]
  verbs: [get]
  nonResourceURLs: [/api, /api/*, /apis, /apis/*, /openapi/*, /version]
# The cluster's own components read, renew leases, report status and check their callers all the time.
- level: None
  users: &components ["system:apiserver", "system:kube-controller-manager", "system:kube-scheduler"]
  verbs: [get, list, watch]
- level: None
  userGroups: &agents ["system:nodes", "system:serviceaccounts:kube-system"]
  verbs: [get]
  resources:
  - group: ""
    resources: [configmaps, endpoints, namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, serviceaccounts, services]
- level: None
  userGroups: *agents
  verbs: [list, watch]
- level: None
  users: *components
  resources: &routine
  - group: ""
    resources: [events, nodes/status, pods/status]
  - group: events.k8s.io
  - group: coordination.k8s.io
  - group: authentication.k8s.io
    resources: [tokenreviews]
  - group: authorization.k8s.io
    resources: [subjectaccessreviews]
- level: None
  userGroups: *agents
  resources: *routine
# Other controllers renew their leases every few seconds too.
- level: None
  userGroups: ["system:serviceaccounts"]
  verbs: [get, update]
  resources:
  - group: coordination.k8s.io
- level: Request
  verbs: [create, update, patch, delete, deletecollection]
  resources:
  - group: rbac.authorization.k8s.io
- level: Metadata
