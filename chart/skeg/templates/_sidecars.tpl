{{/* The pod's port that takes traffic. Behind a proxy, Skeg itself listens on loopback. */}}
{{- define "skeg.port" -}}
{{ ternary 4180 9300 .Values.oauth2Proxy.enabled }}
{{- end }}

{{- define "skeg.sidecars" -}}
{{- $v := .Values }}
{{- with $v.oauth2Proxy }}{{ if .enabled }}
- name: oauth2-proxy
  image: "{{ .image.repository }}{{ with .image.digest }}@{{ . }}{{ else }}:{{ .image.tag }}{{ end }}"
  imagePullPolicy: {{ .image.pullPolicy }}
  args:
    - --http-address=0.0.0.0:4180
    - --upstream=http://127.0.0.1:9300
    - --reverse-proxy=true
    - --pass-user-headers=true
    - --set-xauthrequest=true
    - --skip-auth-route=GET=^/(healthz|readyz{{ if $v.metrics.serviceMonitor.enabled }}|metrics{{ end }})$
    {{- range .extraArgs }}
    - {{ quote . }}
    {{- end }}
  envFrom:
    - secretRef:
        name: {{ .existingSecret | quote }}
  ports:
    - name: http
      containerPort: 4180
  resources: {{ toJson .resources }}
  securityContext: {{ toJson $v.containerSecurityContext }}
{{- end }}{{ end }}
{{- with $v.webhookRelay }}{{ if .enabled }}
- name: webhookrelayd
  image: "{{ .image.repository }}:{{ .image.tag }}"
  imagePullPolicy: {{ .image.pullPolicy }}
  command: [/relayd]
  env:
    - {name: BUCKET, value: {{ .bucket | quote }}}
    {{- range list "key" "secret" }}
    - name: {{ upper . }}
      valueFrom:
        secretKeyRef: {name: {{ include "skeg.publicName" $ }}-webhookrelay, key: {{ . }}}
    {{- end }}
  resources: {{ toJson $v.resources }}
  securityContext: {{ omit (default dict $v.containerSecurityContext) "readOnlyRootFilesystem" | toJson }}
{{- end }}{{ end }}
{{- with $v.extraContainers }}
{{ toYaml . }}
{{- end }}
{{- end }}
