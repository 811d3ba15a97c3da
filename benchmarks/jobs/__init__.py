"""Our side of each case: functions that return a `Work`."""
