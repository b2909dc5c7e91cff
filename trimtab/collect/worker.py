"""A worker process: runs the calls that its pool sends, one at a time."""

import os
import sys
import traceback
from multiprocessing.connection import Connection

from trimtab.errors import CompileError, UserError, WorkerBug


def serve(connection: Connection) -> None:
    while True:
        try:
            function, argument = connection.recv()
        except EOFError:
            return
        try:
            connection.send(function(argument))
        except (CompileError, UserError) as error:
            connection.send(error)
        except Exception as error:
            traceback.print_exc()
            bug = WorkerBug(f"{type(error).__name__}: {error}".splitlines()[0])
            bug.traceback = traceback.format_exc()
            connection.send(bug)


if __name__ == "__main__":
    descriptor, niceness, *cores = map(int, sys.argv[1:])
    os.nice(niceness)
    os.sched_setaffinity(0, cores)
    serve(Connection(descriptor))
