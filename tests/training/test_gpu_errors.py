"""What the driver makes of errors that only a machine with GPUs can raise."""

import pytest

from groupcheck.compute.supervise import RankOutput, explain_failure
from helpers import write_json

NCCL = "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:77, "
LOST = f"{NCCL}remote process exited or there was a network error\nncclRemoteError: ...\nLast error:\nNET/IB: mlx5_0"


def explained(folder, *errors):
    for rank, error in enumerate(errors):
        write_json(folder / f"failure-{rank}.json", {"rank": rank, "time": rank, "input": False, "error": error})
    return str(explain_failure(str(folder), RankOutput(), RuntimeError("rank 0 ended with code 1")))


@pytest.mark.parametrize(
    "error",
    [
        f"{NCCL}invalid usage\nncclInvalidUsage: ...\nLast error:\nDuplicate GPU detected : rank 0 and rank 1",
        f"{NCCL}unhandled cuda error\nncclUnhandledCudaError: ...\nLast error:\nCuda failure 2 'out of memory'",
        f"{NCCL}unhandled system error\nncclSystemError: ...\nLast error:\nError while creating shared memory segment",
        "torch.distributed.DistNetworkError: The server socket has failed to listen. address already in use",
    ],
)
def test_an_error_of_nccl_or_the_store_is_the_cause(tmp_path, error):
    assert explained(tmp_path, LOST, error) == f"Training failed on rank 1:\n{error}"


def test_a_lost_peer_is_not_blamed_but_its_text_is_kept(tmp_path):
    message = explained(tmp_path, LOST, "DistNetworkError: Failed to recv, got 0 bytes. Connection was likely closed.")
    assert "one was killed" in message and message.endswith(LOST)


def test_the_cause_is_found_in_a_folder_whose_name_looks_like_a_pattern(tmp_path):
    (folder := tmp_path / "work [1]").mkdir()
    assert explained(folder, "No such field.") == "Training failed on rank 0:\nNo such field."


def test_the_last_output_of_the_ranks_has_no_empty_lines_added():
    output = RankOutput()
    for line in range(30):
        print(line, file=output)
    assert list(output.tail) == list(map(str, range(30)))
