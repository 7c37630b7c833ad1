"""The race between a caller who gives up and the thread that is about to do the caller's work."""


class Withdrawable:
    """Work that one thread may withdraw while another takes it.

    Each side sets its own flag before it reads the other's, so they never both succeed, and no
    lock is needed. They may both fail: the work is then not done, and its outcome tells the caller.
    """

    __slots__ = ("taken", "withdrawn")

    def __init__(self) -> None:
        self.taken = self.withdrawn = False

    def take(self) -> bool:
        """Whether the work may be done. From now on, `withdraw` fails."""
        self.taken = True
        return not self.withdrawn

    def withdraw(self) -> bool:
        """Whether the work is now certain not to be done. If not, wait for its outcome."""
        self.withdrawn = True
        return not self.taken

    def offer_again(self) -> None:
        """The other thread is done with it, and did nothing. So it can be withdrawn again."""
        self.taken = False
