name: google-contacts
description: Google Contacts, with OAuth
hosts: [people.googleapis.com]
paths: [/v1]
credential: {env: GOOGLE_CONTACTS_TOKEN}
check: {path: "/v1/contactGroups?pageSize=1"}
oauth:
  provider: google
  read_scopes: https://www.googleapis.com/auth/contacts.readonly
  act_scopes: https://www.googleapis.com/auth/contacts
skill: |
  Use curl -H "Authorization: Bearer $GOOGLE_CONTACTS_TOKEN" under https://people.googleapis.com/v1
  Search: GET /people:searchContacts?query=TEXT&readMask=names,emailAddresses,phoneNumbers. Google's index is stale until
  you have searched once with an empty query. All: GET /people/me/connections?personFields=names,emailAddresses.
  Add: POST /people:createContact with --json '{"names": [{"givenName": NAME}], "emailAddresses": [{"value": ADDRESS}]}'.
  Change: PATCH /people/ID:updateContact?updatePersonFields=FIELDS, with the contact's "etag" and those fields in full.
actions:
  - {name: google-contacts.read, match: GET /v1/**, risk: read}
  - {name: google-contacts.delete, match: [DELETE /**, POST /v1/people:batchDeleteContacts], risk: critical}
  # Nobody else sees a contact, but a changed address or number would send the owner's next message to a stranger.
  - name: google-contacts.add
    match: [POST /v1/people:createContact|people:batchCreateContacts, POST /v1/otherContacts/*]
    risk: write
    summary: Add to your Google contacts
  - name: google-contacts.change
    match: PATCH /v1/people/{person}:updateContact|{person}:updateContactPhoto
    risk: write
    targets: path:person
    summary: Change the Google contact {targets}
  - {name: google-contacts.change, match: POST /v1/people:batchUpdateContacts, risk: write, summary: Change several Google contacts}
  - {name: google-contacts.group, match: POST|PUT /v1/contactGroups/**, risk: write, summary: Change a group of Google contacts}
