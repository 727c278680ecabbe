# Sorts new mail and saves replies as drafts. It sends nothing. The mailbox is a connection: mailbox, gmail or outlook.
name: inbox-triage
watch: {mailbox: <mailbox>}
every: 10m
batch: 30m
quiet_hours: 22:00-07:00
cheap_model: true
prompt: |
  These messages are new. Read each one that a person wrote to me.
  Where it needs an answer, save one as a draft in the same thread, in the sender's language. Promise nothing that
  I have not agreed to, and leave a gap in square brackets for what only I can decide. Never send.
  Then list what needs me, one line each, and say which have drafts. Leave out newsletters and receipts.
