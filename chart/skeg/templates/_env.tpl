{{/* Variables that hold no secret, as a YAML map. Empty ones are dropped later. */}}
{{- define "skeg.env" -}}
{{- $v := .Values }}
{{- $env := dict
  "NAMESPACE" .Release.Namespace
  "WATCH_NAMESPACES" $v.watch.namespaces
  "WATCH_SELECTOR" $v.watch.selector
  "DRY_RUN" ($v.dryRun | default "")
  "MAX_ROLLOUTS" ($v.maxRollouts | default "")
  "DEBUG" ($v.debug | default "")
  "POLL" $v.polling.enabled
  "POLL_DEFAULTSCHEDULE" $v.polling.defaultSchedule
  "AUTH_MODE" $v.auth.mode
  "AUTH_KUBERNETES" ($v.auth.kubernetes | default "")
  "AUTHENTICATED_WEBHOOKS" ($v.authenticatedWebhooks | default "")
  "OIDC_ISSUER_URL" $v.oidc.issuerUrl
  "OIDC_CLIENT_ID" $v.oidc.clientId
  "OIDC_VIEW_GROUPS" $v.oidc.viewGroups
  "OIDC_VOTE_GROUPS" $v.oidc.voteGroups
  "OIDC_EDIT_GROUPS" $v.oidc.editGroups
  "OIDC_ADMIN_GROUPS" $v.oidc.adminGroups
  "PUBLIC_URL" $v.publicUrl
  "BASE_PATH" $v.basePath
  "INSECURE_REGISTRY" ($v.insecureRegistry | default "")
  "AWS_REGION" ($v.aws.region | default (ternary $v.ecr.region "" $v.ecr.enabled))
  "NOTIFICATION_LEVEL" $v.notificationLevel }}
{{- if $v.lease.enabled }}
  {{- $_ := set $env "LEASE_NAMESPACE" (include "skeg.leaseNamespace" .) }}
{{- end }}
{{- if $v.helmProvider.enabled }}
  {{- $_ := merge $env (dict "HELM3_PROVIDER" true "HELM_DRIVER" $v.helmProvider.helmDriver "TRUSTED_NAMESPACES" $v.helmProvider.trustedNamespaces) }}
{{- end }}
{{- if $v.gitWriteBack.enabled }}
  {{- $_ := merge $env (dict "GIT_CREDENTIALS_FILE" "/etc/skeg/git/credentials.yaml" "ARGOCD_NAMESPACE" $v.gitWriteBack.argocdNamespace) }}
{{- end }}
{{- if include "skeg.proxied" . }}
  {{- $_ := merge $env (dict "AUTH_PROXY_USER_HEADER" $v.auth.proxyUserHeader "AUTH_PROXY_LOGOUT_URL" $v.auth.proxyLogoutURL) }}
{{- end }}
{{- $clouds := list }}
{{- if $v.ecr.enabled }}
  {{- $clouds = append $clouds "ecr" }}
  {{- $_ := set $env "AWS_ACCESS_KEY_ID" $v.ecr.accessKeyId }}
{{- end }}
{{- if or $v.gcr.enabled $v.googleApplicationCredentials }}
  {{- $clouds = append $clouds "gar" }}
{{- end }}
{{- if $v.acr.enabled }}
  {{- $clouds = append $clouds "acr" }}
{{- end }}
{{- $_ := set $env "REGISTRY_CLOUDS" $clouds }}
{{- if $v.gcr.enabled }}
  {{- $_ := merge $env (dict "PROJECT_ID" $v.gcr.projectId "CLUSTER_NAME" $v.gcr.clusterName "PUBSUB" ($v.gcr.pubSub.enabled | default "")) }}
{{- end }}
{{- if $v.googleApplicationCredentials }}
  {{- $_ := set $env "GOOGLE_APPLICATION_CREDENTIALS" "/secret/google-application-credentials.json" }}
{{- end }}
{{- with $v.slack }}{{ if .enabled }}
  {{- $_ := merge $env (dict "SLACK_CHANNELS" .channel "SLACK_APPROVALS_CHANNEL" .approvalsChannel "SLACK_BOT_NAME" .botName) }}
{{- end }}{{ end }}
{{- with $v.mail }}{{ if .enabled }}
  {{- $_ := merge $env (dict "MAIL_FROM" .from "MAIL_TO" .to "MAIL_SMTP_SERVER" .smtp.server "MAIL_SMTP_PORT" .smtp.port "MAIL_SMTP_USER" .smtp.user) }}
{{- end }}{{ end }}
{{- if $v.shoutrrr.enabled }}
  {{- $_ := set $env "SHOUTRRR_TIMEOUT" $v.shoutrrr.timeout }}
{{- end }}
{{- if not $v.secret.create }}
  {{- $_ := merge $env (include "skeg.endpoints" . | fromYaml) }}
{{- end }}
{{- toYaml $env }}
{{- end }}

{{/* These addresses often hold a token, so they go in the Secret if the chart makes it. */}}
{{- define "skeg.endpoints" -}}
WEBHOOK_ENDPOINT: {{ ternary .Values.webhook.endpoint "" .Values.webhook.enabled | toJson }}
MATTERMOST_ENDPOINT: {{ ternary .Values.mattermost.endpoint "" .Values.mattermost.enabled | toJson }}
{{- end }}

{{/* The data of the Secret. */}}
{{- define "skeg.secretData" -}}
{{- $v := .Values }}
{{- $urls := $v.shoutrrr.urls }}
{{- if kindIs "slice" $urls }}{{ $urls = join "\n" $urls }}{{ end }}
{{- $secrets := merge (include "skeg.endpoints" . | fromYaml) (dict
  "WEBHOOK_SECRET" $v.webhookSecret
  "OIDC_CLIENT_SECRET" $v.oidc.clientSecret
  "AWS_SECRET_ACCESS_KEY" (ternary $v.ecr.secretAccessKey "" $v.ecr.enabled)
  "SLACK_BOT_TOKEN" (ternary $v.slack.botToken "" $v.slack.enabled)
  "SLACK_APP_TOKEN" (ternary $v.slack.appToken "" $v.slack.enabled)
  "TEAMS_WEBHOOK_URL" (ternary $v.teams.webhookUrl "" $v.teams.enabled)
  "DISCORD_WEBHOOK_URL" (ternary $v.discord.webhookUrl "" $v.discord.enabled)
  "SHOUTRRR_URLS" (ternary $urls "" $v.shoutrrr.enabled)
  "MAIL_SMTP_PASS" (ternary $v.mail.smtp.pass "" $v.mail.enabled)) }}
{{- $data := dict }}
{{- range $name, $value := $secrets }}
  {{- with include "skeg.text" $value }}{{ $_ := set $data $name (b64enc .) }}{{ end }}
{{- end }}
{{- with $v.googleApplicationCredentials }}{{ $_ := set $data "google-application-credentials.json" (nospace .) }}{{ end }}
{{- toYaml $data }}
{{- end }}
