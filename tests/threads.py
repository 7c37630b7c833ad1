import threading


def own_threads():
    """All but the idle ones in Trio's cache, which outlive an earlier test and end at any time."""
    return {thread for thread in threading.enumerate() if not thread.name.startswith("Trio thread")}
