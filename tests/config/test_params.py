import base64
import gzip
import random

import pytest

from groupcheck.config.flags import MAX_DECOMPRESSED_BYTES, ParameterFile, describe
from groupcheck.errors import InputError
from groupcheck.pipeline import JOBS
from helpers import write_json


def flag(short, name, required=False, **more):
    return {
        "paramName": short,
        "paramLongName": name,
        "paramDescription": f"100% {name}",
        "paramRequired": required,
    } | more


@pytest.fixture
def parameters(tmp_path):
    declared = [
        flag("asi", "actionSetId", required=True),
        flag("a", "apiUrl"),
        flag("h", "hiveUris"),
        flag("w", "workingPath"),
        flag("w", "whitelist"),
        flag("z", "rules", compressed=True),
        flag("n", "count", paramType="integer", paramDefault=4, paramMinimum=-5),
        flag("m", "mode", paramChoices=["fast", "exact"]),
        flag("d", "dry", paramType="boolean"),
    ]
    return ParameterFile.load(write_json(tmp_path / "p.json", declared))


def packed(data):
    # No time in the header: the value is part of a test id, and all xdist workers must collect the same ids.
    return base64.b64encode(gzip.compress(data, mtime=0)).decode()


def test_short_names_of_several_letters_and_h(parameters):
    argv = ["-asi", "x", "-a", "y", "-h", "thrift", "--whitelist=a=b", "-n", "-3", "--dry", "false"]
    assert not parameters.asks_for_help(argv)
    assert parameters.parse(argv) == {
        "actionSetId": "x",
        "apiUrl": "y",
        "hiveUris": "thrift",
        "workingPath": None,
        "whitelist": "a=b",
        "rules": None,
        "count": -3,
        "mode": None,
        "dry": False,
    }


def test_default_and_compressed_value(parameters):
    parsed = parameters.parse(["-asi", "x", "--rules", packed("Łódź".encode())])
    assert (parsed["rules"], parsed["count"]) == ("Łódź", 4)


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ([], "Missing --actionSetId"),
        (["-asi"], "--actionSetId needs a value"),
        (["-asi", "--mode", "fast"], "--actionSetId needs a value"),
        (["-asi", ""], "--actionSetId is empty"),
        (["--actionsetid", "x"], "Unknown flag --actionsetid. Did you mean --actionSetId"),
        (["-w", "x"], "-w is short for --workingPath and --whitelist"),
        (["-n", "many"], "--count takes a value of type integer"),
        (["-n", "-6"], "at least -5"),
        (["-m", "slow"], "one of fast, exact"),
        (["-z", "plain"], "gzipped"),
        (["-z", packed(bytes(MAX_DECOMPRESSED_BYTES + 1))], "the limit"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals_name_the_flag(parameters, argv, message):
    with pytest.raises(InputError, match=message):
        parameters.parse(argv)


def test_any_words_parse_or_are_refused(parameters):
    pick = random.Random(0)
    words = ["-asi", "-a", "-h", "-w", "-z", "-n", "--", "-", "=", "", "x", "7", "--count=", "é", packed(b"\xff")]
    outcomes = set()
    for _ in range(2000):
        try:
            outcomes.add(type(parameters.parse(pick.choices(words, k=pick.randrange(5)))))
        except InputError:
            outcomes.add(InputError)
    assert outcomes == {dict, InputError}


def test_help_comes_from_the_file(parameters):
    assert parameters.asks_for_help(["--help"])
    text = parameters.help("job")
    for expected in ("-asi, --actionSetId", "100% apiUrl", "default 4", "one of fast, exact"):
        assert expected in text


def test_secrets_are_masked():
    line = describe(
        {
            "dbPassword": "hunter2",
            "accessKey": "hunter2",
            "apiToken": "hunter2",
            "workingPath": "s3://me:hun/ter2@bucket/run",
            "url": "jdbc:postgresql://db/x?user=me&password=hunter2&ssl=true",
            "unset": None,
        }
    )
    assert line == (
        "dbPassword=*** accessKey=*** apiToken=*** workingPath=s3://me:***@bucket/run "
        "url=jdbc:postgresql://db/x?user=me&password=***&ssl=true"
    )


def test_a_port_before_an_at_sign_is_no_password():
    path = "hdfs://name:8020/user/ann@CORP.EXAMPLE/run"
    assert describe({"workingPath": path}) == f"workingPath={path}"


def flags_of(command):
    return [parameter.name for parameter in ParameterFile.of(command).parameters]


@pytest.mark.parametrize("step", JOBS, ids=lambda step: step.name)
def test_every_step_has_a_script_and_the_common_flags(step):
    assert step.script.is_file()
    assert {"workingPath", "numPartitions"} <= set(flags_of(step.name))


def test_a_command_takes_the_flags_of_its_steps():
    spark_flags = ["master", "environment", "numPartitions", "sparkLogLevel"]
    of_repair = ["cut", "joinCut", "keepIds", "maxSplitShare", "maxJoinShare", "maxDrift"]
    assert flags_of("run") == ["config", "workingPath", "model", "previous", "reuse", *of_repair, *spark_flags]
    assert flags_of("fit") == ["config", "workingPath", *spark_flags]
    assert "instead of training one" in ParameterFile.of("run").help("groupcheck run")
