# The chart replaces INSTANCE with the labels that select its own pod.
- alert: SkegDown
  expr: absent(up{INSTANCE} == 1)
  for: 10m
  labels: {severity: warning}
  annotations: {summary: "Skeg is not running, so no image is being updated."}
- alert: SkegStoreFailing
  expr: skeg_store_failing{INSTANCE} == 1
  for: 2m
  labels: {severity: critical}
  annotations: {summary: "Skeg cannot write its store and refuses webhooks and votes. Its volume may be full."}
- alert: SkegUpdateFailed
  expr: sum by (result) (increase(skeg_updates_total{INSTANCE,result=~"failed|rolled-back"}[15m])) > 0
  labels: {severity: warning}
  annotations: {summary: "An update ended as {{ $labels.result }}. skeg history says why."}
- alert: SkegTargetsBlocked
  expr: skeg_targets{INSTANCE,state="blocked"} > 0
  for: 30m
  labels: {severity: warning}
  annotations: {summary: "{{ $value }} targets get no updates until someone fixes them. skeg status says what to fix."}
- alert: SkegRegistryFailing
  expr: sum by (registry) (rate(skeg_registry_errors_total{INSTANCE}[15m])) > 0
  for: 30m
  labels: {severity: warning}
  annotations: {summary: "{{ $labels.registry }} keeps failing or limiting Skeg's requests."}
- alert: SkegQueueStuck
  expr: min_over_time(skeg_queue_depth{INSTANCE}[15m]) > 100
  labels: {severity: warning}
  annotations: {summary: "Over 100 targets have been waiting for Skeg for 15 minutes."}
- alert: SkegNotificationsDropped
  expr: sum by (sink) (increase(skeg_notifications_total{INSTANCE,result="dropped"}[1h])) > 0
  labels: {severity: info}
  annotations: {summary: "Skeg gave up on notifications to {{ $labels.sink }}."}
