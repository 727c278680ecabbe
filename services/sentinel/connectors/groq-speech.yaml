name: groq-speech
description: Transcription by Groq, in place of that on this machine
hosts: [api.groq.com]
paths: [/openai/v1/audio/transcriptions, /openai/v1/models]
credential: {env: GROQ_SPEECH_KEY}
check: {path: /openai/v1/models}
variables: {TRANSCRIPTION_PATH: /openai/v1/audio/transcriptions, TRANSCRIPTION_MODEL: whisper-large-v3}
labels: [untrusted]
setup: |
  Create a key at https://console.groq.com/keys. All your voice notes and attached recordings then go to Groq, which
  bills for them apart from your budgets here.
skill: |
  Attached recordings are transcribed already. For another, of up to 25 MB:
  curl -H "Authorization: Bearer $GROQ_SPEECH_KEY" -F model=whisper-large-v3 -F file=@FILE https://api.groq.com/openai/v1/audio/transcriptions
actions:
  # Groq would fetch that address, which would be a second way out.
  - {name: groq-speech.fetch, match: &transcribe POST /openai/v1/audio/transcriptions, when: {param:url: "*"}, risk: critical}
  - {name: groq-speech.transcribe, match: *transcribe, risk: write, summary: "Send a recording to {targets}"}
  - {name: groq-speech.read, match: GET /openai/v1/models, risk: read}
