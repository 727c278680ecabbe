"""The parts of the Matrix app. vodozemac does the ratchets; these files carry its messages and decide whom to trust."""
