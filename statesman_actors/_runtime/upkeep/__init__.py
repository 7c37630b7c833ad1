"""What a root does by itself: timers, indexes, periodic loads, expiry and pruning."""
