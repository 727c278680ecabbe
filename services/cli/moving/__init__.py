"""Moving in from another agent, and out again: `housekey import` and `housekey export`."""
