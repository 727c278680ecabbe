name: openai-speech
description: Transcription by OpenAI, in place of that on this machine
hosts: [api.openai.com]
paths: [/v1/audio/transcriptions, /v1/models]
credential: {env: OPENAI_SPEECH_KEY}
check: {path: /v1/models}
# Its newer models do not say how sure they are, so a guess could not be told from speech.
variables: {TRANSCRIPTION_PATH: /v1/audio/transcriptions, TRANSCRIPTION_MODEL: whisper-1}
labels: [untrusted]
setup: |
  Create a key at https://platform.openai.com/api-keys. All your voice notes and attached recordings then go to OpenAI,
  which bills for them apart from your budgets here.
skill: |
  Attached recordings are transcribed already. For another, of up to 25 MB:
  curl -H "Authorization: Bearer $OPENAI_SPEECH_KEY" -F model=whisper-1 -F file=@FILE https://api.openai.com/v1/audio/transcriptions
actions:
  - {name: openai-speech.transcribe, match: POST /v1/audio/transcriptions, risk: write, summary: "Send a recording to {targets}"}
  - {name: openai-speech.read, match: GET /v1/models, risk: read}
