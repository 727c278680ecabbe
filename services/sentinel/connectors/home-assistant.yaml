name: home-assistant
description: Lights, heating, sensors and the rest of a Home Assistant
credential: {env: HOME_ASSISTANT_TOKEN}
check: {path: /api/config, account: location_name}
setup: |
  Name the server with --host; it must speak HTTPS. In Home Assistant, add a user who is no administrator, sign in as
  that user, and create a long-lived access token under Security in the profile.
skill: |
  Use curl -H "Authorization: Bearer $HOME_ASSISTANT_TOKEN" under /api on its host.
  Read: GET /states is long, so filter it; GET /states/ENTITY_ID; GET /history/period/START?filter_entity_id=ENTITY_ID.
  Act: POST /services/DOMAIN/SERVICE with --json '{"entity_id": ENTITY_ID}', as in /services/light/turn_on. Use the
  entity's own domain, and a list for several entities. Locks, alarms, covers, scenes and scripts ask every time.
actions:
  - name: home-assistant.credential
    # A backup holds every secret, and the WebSocket can make tokens.
    match: ["* /auth/**", "* /api/hassio*|backup|websocket|diagnostics/**", "* /api/config/*/**"]
    risk: critical
    hand_off: true
  # A webhook can be called with GET, so reads are listed by name.
  - name: home-assistant.read
    match:
      - GET /api
      - GET /api/config|components|events|services
      - GET /api/states|history|logbook|calendars/**
      - POST /api/services/weather/get_forecasts
      - POST /api/services/calendar/get_events
      - POST /api/services/todo/get_items
    risk: read
  - {name: home-assistant.camera, match: "GET /api/camera_proxy/{camera}", risk: write, targets: path:camera, summary: "Look through {targets}"}
  - name: home-assistant.secure
    # A cover may be a garage door.
    match: POST /api/services/lock|alarm_control_panel|cover|valve|siren/{service}
    risk: critical
    targets: &entities [param:entity_id, param:device_id, param:area_id, param:floor_id, param:label_id]
    summary: Call {path:service} on {targets}
  # Each of these reaches only entities of its own domain, whatever the request names.
  - name: home-assistant.control
    match: POST /api/services/light|switch|fan|climate|humidifier|water_heater/{service}
    risk: write
    targets: *entities
    summary: Call {path:service} on {targets}
  - name: home-assistant.control
    # Not play_media, which fetches any URL.
    match:
      - POST /api/services/media_player/turn_*|volume_*|media_*|select_*
      - POST /api/services/vacuum/start|stop|pause|return_to_base|locate
    risk: write
    targets: *entities
  - {name: home-assistant.list, match: POST /api/services/todo/add_item|update_item, risk: write, targets: *entities}
  # A script, a scene, an event, a changed state or a spoken command can open a lock too.
  - {name: home-assistant.run, match: "* /**", risk: critical}
