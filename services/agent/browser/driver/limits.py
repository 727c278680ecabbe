"""What a page may cost, in time, size and number."""

# An act waits this long for a page or a write that it caused, and then says that it is still loading.
LOADING_SECONDS = 6
# And this long for the reads that it caused, some of which never end.
READING_SECONDS = 2
# And this long for the page to stop changing.
CHANGING_SECONDS = 0.6
# For `wait` and `download`.
WAIT_SECONDS = 30
# A tab that does not answer for this long is closed.
HANG_SECONDS = 10
# Past this, an act ends with a restart of Chromium.
ACT_SECONDS = 90

RESULT_TOKENS = 2000
MAX_NOTES = 8
MAX_TABS = 8
# With no moment between them in which the page could be read.
MAX_DIALOGS = 10
# What is read of one page, with all its frames.
MAX_FRAMES, MAX_NODES, MAX_CHARACTERS = 20, 50_000, 1_000_000
# For each frame.
CAPTURE_SECONDS = 3

MAX_TYPED_CHARACTERS = 100_000
MAX_FILE_BYTES = 100 << 20
# Of the uploads, which stay until a form has sent them.
MAX_KEPT_BYTES = 200 << 20
DOWNLOAD_SECONDS = 600
PIECE_BYTES = 1 << 20
MAX_PICTURE_BYTES = 1_000_000
