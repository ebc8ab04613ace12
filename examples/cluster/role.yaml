# All that swarm needs in its namespace. Bind it to whoever runs swarm:
#   kubectl -n agents apply -f role.yaml
#   kubectl -n agents create rolebinding swarm --role swarm --user YOU
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: swarm
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create]
  # Only an event says why a Job gets no pod. Without this rule swarm still waits, but cannot name the quota.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
