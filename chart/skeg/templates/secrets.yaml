{{- $v := .Values }}
{{- $login := printf "%s-login" (include "skeg.fullname" .) }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $login).data | default dict -}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "skeg.metadata" (list . $login) | nindent 2 }}
data:
  TOKEN_SECRET: {{ $kept.TOKEN_SECRET | default (randAlphaNum 64 | b64enc) | quote }}
  {{- if and $v.basicauth.enabled (not (include "skeg.proxied" .)) }}
  BASIC_AUTH_USER: {{ include "skeg.text" $v.basicauth.user | default "admin" | b64enc | quote }}
  BASIC_AUTH_PASSWORD: {{ include "skeg.text" $v.basicauth.password | b64enc | default $kept.BASIC_AUTH_PASSWORD | default (randAlphaNum 32 | b64enc) | quote }}
  {{- end }}
{{- if $v.secret.create }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "skeg.metadata" (list . (include "skeg.secret" .)) | nindent 2 }}
data:
  {{- include "skeg.secretData" . | nindent 2 }}
{{- end }}
{{- with $v.webhookRelay }}{{ if and .enabled .key .secret }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "skeg.metadata" (list $ (printf "%s-webhookrelay" (include "skeg.publicName" $))) | nindent 2 }}
data:
  key: {{ b64enc .key | quote }}
  secret: {{ b64enc .secret | quote }}
{{- end }}{{ end }}
