{{/* What Skeg needs in each namespace that it watches. internal/operate checks the same at start. */}}
{{- define "skeg.namespaceRules" -}}
- {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [get, list, watch, patch]}
- {apiGroups: [batch], resources: [cronjobs], verbs: [get, list, watch, patch]}
- {apiGroups: [argoproj.io], resources: [rollouts], verbs: [get, list, watch, patch]}
# To say why a rollout failed, and to free a StatefulSet that is stuck on a bad pod.
- {apiGroups: [""], resources: [pods], verbs: [list, delete]}
# Pull credentials and signing keys.
- {apiGroups: [""], resources: [secrets, serviceaccounts, configmaps], verbs: [get]}
- {apiGroups: [""], resources: [events], verbs: [create]}
{{- if .Values.helmProvider.enabled }}
# Helm: the release records, the objects that may change with a tag, and hooks.
- apiGroups: [""]
  resources: [{{ ternary "configmaps" "secrets" (hasPrefix "configmap" (lower (default "" .Values.helmProvider.helmDriver))) }}]
  verbs: [list, watch, create, update, delete]
- {apiGroups: [""], resources: [configmaps, secrets, services, serviceaccounts, persistentvolumeclaims], verbs: [patch]}
- {apiGroups: [networking.k8s.io], resources: [ingresses, networkpolicies], verbs: [patch]}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [patch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [patch]}
- {apiGroups: [""], resources: [configmaps, secrets, serviceaccounts], verbs: [create, delete]}
- {apiGroups: [""], resources: [pods], verbs: [get, watch, create]}
- {apiGroups: [batch], resources: [jobs], verbs: [get, watch, create, delete]}
{{- end }}
{{- if .Values.gitWriteBack.enabled }}
{{ include "skeg.gitRules" . }}
{{- end }}
{{- end }}

{{/* To find a workload's repository, and to ask for a refresh after a push. */}}
{{- define "skeg.gitRules" -}}
- {apiGroups: [argoproj.io], resources: [applications], verbs: [get, list, patch]}
- {apiGroups: [kustomize.toolkit.fluxcd.io], resources: [kustomizations], verbs: [get]}
- {apiGroups: [helm.toolkit.fluxcd.io], resources: [helmreleases], verbs: [get]}
- {apiGroups: [source.toolkit.fluxcd.io], resources: [gitrepositories], verbs: [get, patch]}
{{- end }}

{{- define "skeg.clusterRules" -}}
# To pass over images that the nodes cannot run.
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
{{- if .Values.auth.kubernetes }}
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
{{- end }}
{{- end }}

{{/* A role and its binding to Skeg. Takes (list $ NAMESPACE RULES); with no namespace, they are the cluster's. */}}
{{- define "skeg.grant" -}}
{{- $root := first . }}
{{- $namespace := index . 1 }}
{{- $role := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- $name := printf "%s:%s" $root.Release.Namespace (include "skeg.fullname" $root) }}
{{- $metadata := dict "name" $name "labels" (include "skeg.labels" $root | fromYaml) }}
{{- with $namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- last . | uniq | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $role }}, name: {{ quote $name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "skeg.serviceAccount" $root | quote }}
    namespace: {{ $root.Release.Namespace | quote }}
{{- end }}
