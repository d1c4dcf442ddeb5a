{{- $name := include "skeg.fullname" . }}
{{- with .Values.metrics.serviceMonitor }}{{ if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "skeg.metadata" (list $ $name .labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "skeg.selector" $ | nindent 6 }}
  endpoints:
    - {port: keel, path: /metrics, interval: {{ quote .interval }}}
{{- end }}{{ end }}

{{- with .Values.metrics.alerts }}{{ if .enabled }}
{{- $instance := printf "namespace=%q,job=%q" $.Release.Namespace (include "skeg.publicName" $) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "skeg.metadata" (list $ $name .labels) | nindent 2 }}
spec:
  groups:
    - name: skeg
      rules:
        {{- $.Files.Get "files/alerts.yaml" | replace "INSTANCE" $instance | fromYamlArray | toYaml | nindent 8 }}
{{- end }}{{ end }}

{{- with .Values.metrics.dashboard }}{{ if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "skeg.metadata" (list $ (printf "%s-dashboard" $name) .labels) | nindent 2 }}
data:
  skeg.json: {{ $.Files.Get "files/dashboard.json" | toJson }}
{{- end }}{{ end }}
