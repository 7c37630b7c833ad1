"""What a root does by itself: timers, periodic loads and pruning."""
