# Skeg's Slack app. Make one for each cluster: Slack sends each click to any one of an app's sockets.
display_information:
  name: Skeg
  description: Asks for approval of image updates, and reports their results
features:
  bot_user:
    display_name: skeg
    always_online: true
  slash_commands:
    - command: /skeg
      description: List, approve and reject image updates
      usage_hint: get approvals | approve IDENTIFIER | help
      should_escape: false
oauth_config:
  scopes:
    bot:
      - app_mentions:read
      - chat:write
      - commands
      - usergroups:read
      - users:read
      - users:read.email
settings:
  socket_mode_enabled: true
  interactivity:
    is_enabled: true
  event_subscriptions:
    bot_events:
      - app_mention
  org_deploy_enabled: false
  token_rotation_enabled: false
