{{- with .Values.podDisruptionBudget }}{{ if .enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "skeg.metadata" (list $ (include "skeg.fullname" $)) | nindent 2 }}
spec:
  {{- pick . (ternary "maxUnavailable" "minAvailable" (empty .minAvailable)) | toYaml | nindent 2 }}
  selector:
    matchLabels:
      {{- include "skeg.selector" $ | nindent 6 }}
{{- end }}{{ end }}
