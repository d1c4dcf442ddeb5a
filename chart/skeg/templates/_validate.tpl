{{/* What the schema cannot say in plain words. */}}
{{- define "skeg.validate" -}}
{{- $v := .Values }}
{{- $seen := dict }}
{{- range $key, $_ := $v }}
  {{- $plain := regexReplaceAll "[-_]" (lower $key) "" }}
  {{- with get $seen $plain }}{{ fail (printf "the values have both %s and %s: one of them is misspelt" . $key) }}{{ end }}
  {{- $_ := set $seen $plain $key }}
{{- end }}
{{- if include "skeg.proxied" . }}
  {{- if not (and $v.oauth2Proxy.enabled $v.oauth2Proxy.existingSecret) }}
    {{- fail "with auth.mode external-proxy only a sidecar can reach Skeg: set oauth2Proxy.enabled and oauth2Proxy.existingSecret" }}
  {{- end }}
  {{- if and $v.basicauth.enabled $v.basicauth.password }}
    {{- fail "with auth.mode external-proxy the proxy does all logins: remove basicauth.password" }}
  {{- end }}
{{- else if $v.oauth2Proxy.enabled }}
  {{- fail "oauth2Proxy.enabled needs auth.mode external-proxy" }}
{{- else if and (eq (lower $v.auth.mode) "basic") (not $v.basicauth.enabled) }}
  {{- fail "auth.mode basic needs basicauth.enabled" }}
{{- end }}
{{- if and $v.helmProvider.enabled (not (has (lower (default "" $v.helmProvider.helmDriver)) (list "" "secret" "secrets" "configmap" "configmaps"))) }}
  {{- fail (printf "helmProvider.helmDriver is %s, and Skeg reads only secret and configmap" $v.helmProvider.helmDriver) }}
{{- end }}
{{- if and $v.gitWriteBack.enabled (not $v.gitWriteBack.existingSecret) }}
  {{- fail "gitWriteBack.enabled needs gitWriteBack.existingSecret, a Secret with credentials.yaml" }}
{{- end }}
{{- if and $v.dockerRegistry.enabled (not (and $v.dockerRegistry.name $v.dockerRegistry.key)) }}
  {{- fail "dockerRegistry.enabled needs dockerRegistry.name and dockerRegistry.key" }}
{{- end }}
{{- if and (or $v.ingress.enabled $v.metrics.serviceMonitor.enabled) (not $v.service.enabled) }}
  {{- fail "ingress and metrics.serviceMonitor need service.enabled" }}
{{- end }}
{{- if and (not $v.secret.create) (or $v.webhookSecret $v.oidc.clientSecret) }}
  {{- fail "secret.create is false, so webhookSecret and oidc.clientSecret would be lost: put WEBHOOK_SECRET and OIDC_CLIENT_SECRET in your own Secret" }}
{{- end }}
{{- end }}
