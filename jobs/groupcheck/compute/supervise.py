"""Carrying a rank's progress and failure back to the driver.

TorchDistributor gives the driver only the ranks' mixed output and a generic error. So a rank marks the lines that
are meant for people, and leaves its error in a file.
"""

import io
import json
import os
import pickle
import re
import sys
import time
import traceback
from collections import deque
from collections.abc import Callable
from pathlib import Path

from groupcheck.console import log, show_progress
from groupcheck.errors import GroupcheckError, InputError, outage_behind
from groupcheck.store import storage

# What a rank runs, given whether to use a GPU and whether it is alone in the command's own process.
Train = Callable[[bool, bool], None]
MARK, DETAIL_MARK = "[groupcheck] ", "[groupcheck detail] "
# How gloo, NCCL and the rendezvous store report a lost peer. The exception's class is no guide: torch also raises
# DistBackendError for NCCL's own errors, and DistNetworkError for a port that is taken.
_LOST_PEER = re.compile(
    r"Connection (closed|reset) by (remote )?peer|Connection was likely closed|Broken pipe"
    r"|ncclRemoteError|remote process exited|NCCL communicator was aborted"
)


def supervised_rank(train: Train, staged: str, use_gpu: bool) -> None:
    show_progress(MARK, DETAIL_MARK)
    try:
        train(use_gpu, False)
    except Exception as error:
        rank, is_input = int(os.environ["RANK"]), isinstance(error, InputError) and not outage_behind(error)
        text = str(error) if is_input else traceback.format_exc()
        report = {"rank": rank, "time": time.time(), "input": is_input, "error": text}
        # Renamed into place, because this rank may be ended at any moment once another has failed.
        storage.write(f"{staged}/_failure-{rank}", json.dumps(report).encode())
        storage.move(f"{staged}/_failure-{rank}", f"{staged}/failure-{rank}.json")
        raise


class RankOutput(io.TextIOBase):
    """Receives the ranks' output. It logs the marked lines, and keeps the last few others in case a rank dies."""

    def __init__(self) -> None:
        self.tail: deque[str] = deque(maxlen=30)

    def write(self, text: str) -> int:
        for line in text.splitlines():
            if line.startswith(MARK):
                log.info(line.removeprefix(MARK))
            elif line.startswith(DETAIL_MARK):
                log.debug(line.removeprefix(DETAIL_MARK))
            elif line:  # print writes the end of each line apart
                self.tail.append(line)
        return len(text)


def explain_failure(staged: str, output: RankOutput, error: Exception) -> GroupcheckError:
    """Return the error of the first rank that failed, passing over ranks that only lost their connection to it."""
    names = (name for name in storage.names_in(staged) if name.startswith("failure-"))
    reports = [json.loads(storage.read(f"{staged}/{name}")) for name in names]
    reports.sort(key=lambda report: report["time"])
    causes = [report for report in reports if report["input"] or not _LOST_PEER.search(report["error"])]
    if causes and causes[0]["input"]:
        return InputError(causes[0]["error"])
    if causes:
        return GroupcheckError(f"Training failed on rank {causes[0]['rank']}:\n{causes[0]['error']}")
    message = (
        "Training failed, and no rank raised an error of its own: one was killed (most often for lack of memory), "
        "lost its peers or never started. The last output was:\n" + ("\n".join(output.tail) or str(error))
    )
    if reports:  # a faulty network looks the same as a lost peer, and only this text names the address or interface
        message += f"\nRank {reports[0]['rank']} was the first to lose a connection:\n{reports[0]['error']}"
    return GroupcheckError(message)


if __name__ == "__main__":  # a rank without Spark. Only this user can write the file.
    supervised_rank(*pickle.loads(Path(sys.argv[1]).read_bytes()))
