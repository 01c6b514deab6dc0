"""A worker process: pickled calls come in on standard input, and their outcomes go out."""

import os
import pickle
import queue
import sys
import threading

from synth.core.collecting import rare_collections


@rare_collections()
def main() -> None:
    outcomes = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what libraries and plug-ins print must not mix with the outcomes
    calls = queue.SimpleQueue[bytes]()

    def listen() -> None:
        try:
            while True:
                calls.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)  # the parent is gone, however it went

    threading.Thread(target=listen, daemon=True).start()
    while True:
        try:
            function, arguments = pickle.loads(calls.get())
            outcome = function(*arguments)
        except MemoryError:
            os._exit(1)  # a crash like any other
        except Exception as error:
            outcome = error
        pickle.dump(outcome, outcomes)
        outcomes.flush()


if __name__ == "__main__":
    main()
