"""A worker process: tasks arrive on standard input, and reports leave on standard output.

Only its own parent writes to that pipe. It ends as soon as the pipe closes, even in mid-task, so
a killed coordinator leaves nothing running.
"""

import os
import pickle
import queue
import sys
import threading
import traceback
from typing import Any


def _listen(tasks: "queue.SimpleQueue[bytes]") -> None:
    stream = sys.stdin.buffer
    while len(header := stream.read(8)) == 8:
        tasks.put(stream.read(int.from_bytes(header)))
    os._exit(0)


def main() -> None:
    tasks: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(tasks,), daemon=True).start()
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A stray print must not corrupt a report.

    def reply(message: Any) -> None:
        pickle.dump(message, replies)
        replies.flush()

    from adaptive_dd.execution.trial import run
    from adaptive_dd.problem.schema import TrainingSettings
    from adaptive_dd.xpinn.kernels.backends import backend_for

    backend_for(TrainingSettings())  # Compiling the kernel counts against no trial's time.
    reply("ready")
    while True:
        try:
            reply(run(pickle.loads(tasks.get())))
        except Exception:
            reply(traceback.format_exc())


if __name__ == "__main__":
    main()
