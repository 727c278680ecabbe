"""Documents as text, for the sandbox and for the reader of imports. No service itself may run these."""
