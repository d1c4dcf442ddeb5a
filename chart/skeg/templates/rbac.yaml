{{- $v := .Values }}
{{- if $v.rbac.serviceAccount.create }}
{{- $annotations := deepCopy (default dict $v.rbac.serviceAccount.annotations) }}
{{- if and $v.ecr.enabled $v.ecr.roleArn }}{{ $_ := set $annotations "eks.amazonaws.com/role-arn" $v.ecr.roleArn }}{{ end }}
{{- if and $v.gcr.enabled $v.gcr.gcpServiceAccount }}{{ $_ := set $annotations "iam.gke.io/gcp-service-account" $v.gcr.gcpServiceAccount }}{{ end }}
{{- if and $v.acr.enabled $v.acr.clientId }}{{ $_ := set $annotations "azure.workload.identity/client-id" $v.acr.clientId }}{{ end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "skeg.metadata" (list . (include "skeg.serviceAccount" .)) | nindent 2 }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- if $v.rbac.enabled }}
{{- $needed := include "skeg.namespaceRules" . | fromYamlArray }}
{{- if $v.rbac.clusterRole.create }}
  {{- $rules := concat (include "skeg.clusterRules" . | fromYamlArray) (default list $v.rbac.clusterRole.rules) }}
  {{- include "skeg.grant" (list . "" (ternary (concat $needed $rules) $rules (empty $v.watch.namespaces))) }}
{{- end }}

{{- /* One Role for each namespace, whatever the reasons to have one there. */}}
{{- $roles := dict }}
{{- range $v.watch.namespaces }}{{ $_ := set $roles . $needed }}{{ end }}
{{- if $v.rbac.role.create }}
  {{- $_ := set $roles .Release.Namespace (concat $needed (default list $v.rbac.role.rules)) }}
{{- end }}
{{- if $v.lease.enabled }}
  {{- $namespace := include "skeg.leaseNamespace" . }}
  {{- $rule := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "verbs" (list "get" "create" "update") }}
  {{- $_ := set $roles $namespace (append (get $roles $namespace | default list) $rule) }}
{{- end }}
{{- if and $v.gitWriteBack.enabled $v.watch.namespaces }}
  {{- range $v.gitWriteBack.controllerNamespaces }}
    {{- $_ := set $roles . (concat (get $roles . | default list) (include "skeg.gitRules" $ | fromYamlArray)) }}
  {{- end }}
{{- end }}
{{- range $namespace, $rules := $roles }}
  {{- include "skeg.grant" (list $ $namespace $rules) }}
{{- end }}

{{- if and $v.auth.kubernetes $v.rbac.clusterRole.create }}
{{- range $role, $verbs := dict "viewer" "get" "voter" "get, vote" "editor" "get, update" "admin" "get, vote, update, administer" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "skeg.fullname" $ }}-{{ $role }}
  labels:
    {{- include "skeg.labels" $ | nindent 4 }}
rules:
  - {apiGroups: [skeg.sh], resources: [targets], verbs: [{{ $verbs }}]}
{{- end }}
{{- end }}
{{- end }}
