# Values as a user of Keel has them, with one line added to keep the names.
nameOverride: keel
image: {repository: ghcr.io/keel-hq/keel, tag: 0.22.1, pullPolicy: Always}
polling: {enabled: true, defaultSchedule: "@every 5m"}
helmProvider: {enabled: true, version: v3}
notificationLevel: warn
basicauth: {enabled: true, user: operator, password: 20240131}
slack: {enabled: false, botToken: xoxb-unused}
hipchat: {enabled: false}
dockerRegistry: {enabled: true, name: pull, key: config}
service: {enabled: true, type: LoadBalancer, externalPort: 9300, clusterIP: ""}
persistence: {enabled: false, storageClass: "-", size: 1Gi}
aws: {region: null}
tolerations: {}
podSecurityContext: {}
resources:
  limits: {cpu: 100m, memory: 128Mi}
extraEnv:
  - {name: TZ, value: Europe/Berlin}
rbac:
  enabled: true
  serviceAccount: {create: true}
  clusterRole:
    create: true
    rules:
      - {apiGroups: [""], resources: [replicationcontrollers], verbs: [get, list]}
  role: {create: false}
