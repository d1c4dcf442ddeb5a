{{- $v := .Values }}
{{- $name := include "skeg.fullname" . }}
{{- $service := include "skeg.publicName" . }}
{{- with $v.service }}{{ if .enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "skeg.metadata" (list $ $service) | nindent 2 }}
  {{- with $v.serviceAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .type }}
  {{- with .clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  {{- with .externalIP }}
  externalIPs: [{{ quote . }}]
  {{- end }}
  selector:
    {{- include "skeg.selector" $ | nindent 4 }}
  ports:
    # Ingresses written for Keel name this port.
    - {name: keel, appProtocol: http, port: {{ .externalPort }}, targetPort: {{ include "skeg.port" $ }}}
{{- end }}{{ end }}

{{- with $v.ingress }}{{ if .enabled }}
{{- $backend := dict "service" (dict "name" $service "port" (dict "name" "keel")) | toJson }}
{{- $annotations := deepCopy (default dict .annotations) }}
{{- if $v.gcloud.managedCertificates.enabled }}
{{- $_ := set $annotations "networking.gke.io/managed-certificates" $name }}
---
apiVersion: networking.gke.io/v1
kind: ManagedCertificate
metadata:
  {{- include "skeg.metadata" (list $ $name) | nindent 2 }}
spec:
  domains: {{ toJson $v.gcloud.managedCertificates.domains }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "skeg.metadata" (list $ $name .labels) | nindent 2 }}
  annotations:
    {{- toYaml $annotations | nindent 4 }}
spec:
  {{- with .ingressClassName }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .tls }}
  tls: {{ toJson . }}
  {{- end }}
  {{- with .hosts }}
  rules:
    {{- range . }}
    - host: {{ .host | quote }}
      http:
        paths:
          {{- range .paths | default (list "/") }}
          - {path: {{ quote . }}, pathType: Prefix, backend: {{ $backend }}}
          {{- end }}
    {{- end }}
  {{- else }}
  defaultBackend: {{ $backend }}
  {{- end }}
{{- end }}{{ end }}

{{- with $v.networkPolicy }}{{ if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "skeg.metadata" (list $ $name) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "skeg.selector" $ | nindent 6 }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  ingress:
    - from: {{ prepend (default list .from) (dict "podSelector" dict) | toJson }}
      ports: [{port: {{ include "skeg.port" $ }}}]
  {{- with .egress }}
  egress: {{ toJson . }}
  {{- end }}
{{- end }}{{ end }}
