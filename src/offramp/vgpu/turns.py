"""One kernel has a virtual GPU at a time."""

import threading


class Turns:
    """A lock that its holder can lend to a waiter, which a plain release and acquire would not be sure to do."""

    def __init__(self) -> None:
        self._next = threading.Lock()
        self._current = threading.Lock()

    def __enter__(self) -> None:
        with self._next:
            self._current.acquire()

    def __exit__(self, *_: object) -> None:
        self._current.release()

    def lend(self) -> None:
        self.__exit__()
        self.__enter__()
