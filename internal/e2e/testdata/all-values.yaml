watch: {namespaces: [default], selector: "tier in (web, api)"}
dryRun: true
maxRollouts: 1000000
polling: {enabled: false}
helmProvider: {helmDriver: configmap, trustedNamespaces: [default]}
gitWriteBack: {enabled: true, existingSecret: git, controllerNamespaces: [kube-public]}
auth: {mode: external-proxy, kubernetes: true}
oidc: {voteGroups: [sre, release]}
oauth2Proxy: {enabled: true, existingSecret: proxy, extraArgs: [--provider=github]}
webhookSecret: test
ecr: {enabled: true, roleArn: "arn:aws:iam::000000000000:role/skeg", region: eu-west-1}
acr: {enabled: true, clientId: test}
gcr: {enabled: true, projectId: test, pubSub: {enabled: true}}
googleApplicationCredentials: e30=
slack: {enabled: true, botToken: xoxb-test, appToken: xapp-test, channel: deploys}
webhook: {enabled: true, endpoint: "https://hook.invalid/token"}
shoutrrr: {enabled: true, urls: ["generic://one.invalid?a=1,2", "generic://two.invalid"]}
mail: {enabled: true, from: skeg@example.com, to: ops@example.com, smtp: {server: mail.invalid, port: 587}}
ingress:
  enabled: true
  labels: {exposed: "true"}
  hosts: [{host: skeg.example.com, paths: [/]}]
  tls: [{secretName: tls, hosts: [skeg.example.com]}]
networkPolicy:
  enabled: true
  from: [{namespaceSelector: {matchLabels: {role: ingress}}}]
  egress: [{ports: [{port: 443}]}]
webhookRelay: {enabled: true, bucket: test, key: test, secret: test}
metrics:
  serviceMonitor: {enabled: true}
  alerts: {enabled: true}
  dashboard: {enabled: true}
podDisruptionBudget: {enabled: true}
rbac: {role: {create: true}}
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{operator: Exists}]
podAnnotations: {owner: platform}
extraArgs: [--listen=127.0.0.1:9300]
extraEnv: [{name: NOTIFICATION_LEVEL, value: error}]
extraContainers: [{name: helper, image: helper}]
extraVolumes: [{name: certs, secret: {secretName: certs}}]
extraVolumeMounts: [{name: certs, mountPath: /etc/certs}]
