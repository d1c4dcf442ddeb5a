# A values file written for Keel's chart works as it is. docs/installing.md lists what differs.

image:
  repository: ghcr.io/skeg-sh/skeg
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

## What Skeg looks after

# This instance's share of the cluster. With namespaces listed, it gets rights in those alone.
watch:
  namespaces: []
  selector: ""

# Instances with the same share take turns, if their Leases are in the same namespace.
lease:
  enabled: true
  namespace: "" # the release's

dryRun: false # report updates and change nothing
maxRollouts: 0 # rollouts in progress at once; 0 is no limit
debug: false

polling:
  enabled: true
  defaultSchedule: "@every 1m"

# Upgrading releases needs the right to list and write Secrets. Turn it off if no release has a keel: block.
helmProvider:
  enabled: true
  helmDriver: "" # secret or configmap
  trustedNamespaces: [] # releases here may reach outside their namespace

gitWriteBack:
  enabled: false
  existingSecret: "" # credentials.yaml and the files that it names, mounted at /etc/skeg/git
  argocdNamespace: argocd
  controllerNamespaces: [] # with watch.namespaces: where the Argo CD or Flux objects are, such as [argocd]

## Logins

basicauth:
  enabled: true
  user: "" # admin
  password: "" # generated, and kept across upgrades

auth:
  mode: legacy # legacy, basic or external-proxy
  proxyUserHeader: X-Forwarded-User
  proxyLogoutURL: /oauth2/sign_out?rd=/
  # Accept Kubernetes tokens, and make the ClusterRoles NAME-viewer, -voter, -editor and -admin.
  kubernetes: false

oidc:
  issuerUrl: ""
  clientId: ""
  clientSecret: ""
  viewGroups: []
  voteGroups: []
  editGroups: []
  adminGroups: []

# A sidecar in front of Skeg, for auth.mode external-proxy.
oauth2Proxy:
  enabled: false
  image:
    repository: quay.io/oauth2-proxy/oauth2-proxy
    tag: v7.8.1
    digest: "" # wins over the tag
    pullPolicy: IfNotPresent
  existingSecret: "" # OAUTH2_PROXY_* variables
  extraArgs: []
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 64Mi}

publicUrl: "" # where people reach the dashboard
basePath: ""

authenticatedWebhooks: false
webhookSecret: "" # lets registries prove themselves without the administrator's password

# The Secret that holds the passwords and tokens of these values, as environment
# variables. To bring your own, set create to false and give its name.
secret:
  create: true
  name: ""

## Registries

insecureRegistry: false
dockerRegistry: {enabled: false, name: "", key: ""} # a Secret with a Docker config
ecr: {enabled: false, roleArn: "", accessKeyId: "", secretAccessKey: "", region: ""}
aws: {region: ""}
acr: {enabled: false, clientId: ""} # workload identity
gcr:
  enabled: false
  projectId: ""
  gcpServiceAccount: ""
  clusterName: ""
  pubSub: {enabled: false}
googleApplicationCredentials: "" # a key file, in base64

## Notifications

notificationLevel: info
slack: {enabled: false, botName: "", botToken: "", appToken: "", channel: "", approvalsChannel: ""}
webhook: {enabled: false, endpoint: ""}
mattermost: {enabled: false, endpoint: ""}
teams: {enabled: false, webhookUrl: ""}
discord: {enabled: false, webhookUrl: ""}
shoutrrr: {enabled: false, urls: [], timeout: ""}
mail:
  enabled: false
  from: ""
  to: ""
  smtp: {server: "", port: 25, user: "", pass: ""}

## Network

service:
  enabled: true
  type: ClusterIP
  externalPort: 9300
  clusterIP: ""
  externalIP: ""
serviceAnnotations: {}

ingress:
  enabled: false
  ingressClassName: ""
  labels: {}
  annotations: {}
  hosts: [] # [{host: skeg.example.com, paths: [/]}]
  tls: []
gcloud:
  managedCertificates: {enabled: false, domains: []}

networkPolicy:
  enabled: false
  from: [] # peers that may connect, besides the pods of Skeg's namespace
  egress: [] # if any, all other outgoing traffic is refused

webhookRelay:
  enabled: false
  bucket: ""
  key: ""
  secret: ""
  image: {repository: webhookrelay/webhookrelayd, tag: latest, pullPolicy: IfNotPresent}

## Monitoring

metrics:
  serviceMonitor: {enabled: false, interval: 30s, labels: {}}
  alerts: {enabled: false, labels: {}}
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

## The pod

# Without it, votes, held versions and history are lost with the pod.
persistence:
  enabled: true
  storageClass: "" # the cluster's default
  size: 1Gi
  existingClaim: ""

# The chart grants what the enabled features need. Rules given here are added.
rbac:
  enabled: true
  serviceAccount: {create: true, name: "", annotations: {}}
  clusterRole: {create: true, rules: []}
  role: {create: false, rules: []} # in the release's namespace

resources:
  requests: {cpu: 50m, memory: 96Mi}
  limits: {memory: 512Mi}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 666
  runAsGroup: 666
  fsGroup: 666
  seccompProfile: {type: RuntimeDefault}
containerSecurityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

startupProbe: {enabled: true, initialDelaySeconds: 0, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 60}
terminationGracePeriodSeconds: 330 # a Helm hook may take five minutes
podDisruptionBudget: {enabled: false, maxUnavailable: 1, minAvailable: null}

nodeSelector: {}
affinity: {}
tolerations: null
priorityClassName: ""
podAnnotations: {}
podLabels: {}

extraEnv: [] # [{name, value}] or [{name, valueFrom}]; these win over the chart's
extraArgs: []
extraContainers: []
extraVolumes: []
extraVolumeMounts: []

nameOverride: ""
fullnameOverride: ""
createNamespaceResource: false
