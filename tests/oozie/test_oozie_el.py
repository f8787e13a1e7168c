import contextlib
import random

import pytest

from groupcheck.errors import InputError
from groupcheck.oozie.actions.arguments import shell_words, spark_options
from groupcheck.oozie.el.basic_functions import BASIC
from groupcheck.oozie.el.scope import Scope, property_or_unset
from groupcheck.oozie.xml.properties import Properties, parse_properties

VALUES = {"yes": "TRUE", "ten": "10", "nine": "9", "blank": "", "order": "x", "odd": 'a b --jars "c" ${HOME} {{ 1 }}'}


def scope(**values):
    properties = Properties(VALUES | values)
    return Scope(
        properties, BASIC | {"wf:conf": lambda name: property_or_unset(properties, name), "map": lambda: VALUES}
    )


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("1 + 2 * 3 - -4", "11"),
        ("7 / 2", "3.5"),
        ("4 div 2", "2.0"),
        ("-7 mod 3", "-1"),
        ("1 / 0", "Infinity"),
        ("1e10 + '1.5'", "1.00000000015E10"),
        ("9223372036854775807 + 1", "-9223372036854775808"),
        ("10 * GB", "10737418240"),
        ("wf:conf('yes') eq true", "true"),
        ("wf:conf('yes') eq 'true'", "false"),
        ("wf:conf('none') eq true or wf:conf('none') eq false", "false"),
        ("wf:conf('none') == null && wf:conf('none') == '' and empty wf:conf('none')", "true"),
        ("ten gt nine", "false"),
        ("ten gt 9 and ten >= 10.0 and not (ten != 10) and ten le 10", "true"),
        ("blank + 1", "1"),
        ("true or absent", "true"),
        ("!yes ? absent : order", "x"),
        ("yes ? false ? 1 : 2 : 3", "2"),
        ("""'it\\'s }' == "it's }" """, "true"),
        ("map()['ten'] + map().nine", "19"),
        ("map()['none']", ""),
        ("firstNotNull(wf:conf('none'), firstNotNull(blank, 'b'))", ""),
        ("firstNotNull(wf:conf('none'), 'b')", "b"),
        ("concat(null, concat(1, true))", "1true"),
        ("replaceAll('a-b.c', '(\\\\w)-(?<second>\\\\w)', '$2\\\\$$1')", "b$a.c"),
        ("appendAll('/a/,/b/', 'X', ',')", "/a/X,/b/X"),
        ("urlEncode(trim(' a b/é~* '))", "a+b%2F%C3%A9%7E*"),
        ("odd", VALUES["odd"]),
    ],
)
def test_expressions(expression, expected):
    assert scope().text(f"<${{{expression}}}>") == f"<{expected}>"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("${concat(a, b)}", "no value: a, b"),
        ("${1 +}", "not valid EL"),
        ("${'a}", "not closed"),
        ("${order + 1}", "'x' is not a whole number"),
        ("${order.__class__}", "Only a map"),
        ("${__import__('os')}", "cannot be used"),
        ("${" + "-" * 200 + "1}", "nested over 100"),
        ("${" + "1+" * 6000 + "1}", "10,000 characters"),
        ("${" + "replaceAll(" * 9 + "odd" + ", '.', 'ten more..')" * 9 + "}", "grows past"),
    ],
    ids=lambda text: text[:20],
)
def test_mistakes(text, message):
    with pytest.raises(InputError, match=message):
        scope().text(text)


def test_random_arithmetic_and_logic_agree_with_python():
    rng = random.Random(0)

    def number(depth):
        if not depth:
            return str(rng.randrange(20))
        return rng.choice(["{} + {}", "{} - {}", "{} * {}", "-({} + {})"]).format(number(depth - 1), number(depth - 1))

    for _ in range(300):
        tests = [f"{number(2)} {rng.choice(['<', '<=', '==', '!=', '>'])} {number(1)}" for _ in range(3)]
        text = rng.choice([number(3), "{} and {} or not ({})".format(*tests), "{} or {} and {}".format(*tests)])
        assert scope().text(f"${{{text}}}") == str(eval(text)).lower()


def test_any_text_gives_a_value_or_a_message(rounds):
    rng, valued = random.Random(1), 0
    atoms = [*VALUES, "1", "0", "2.5", "1e999", "'('", "'$9'", "null", "true", "map()", "wf:conf(1)", "9" * 30, "GB"]
    forms = [f"{{}} {sign} {{}}" for sign in ("+", "-", "*", "/", "%", "eq", "<", "ge", "and", "||")]
    forms += ["-{}", "!{}", "empty {}", "({})", "{}[{}]", "{} ? {} : {}", *(name + "({})" for name in BASIC)]
    forms += ["concat({}, {})", "replaceAll({}, {}, {})", "appendAll({}, {}, {})"]

    def made(depth):
        return rng.choice(forms).format(*(made(depth - 1) for _ in range(3))) if depth else rng.choice(atoms)

    for _ in range(rounds):
        text = list(f"${{{made(rng.randrange(3))}}}")
        text[rng.randrange(len(text))] += rng.choice(["", "", "", *"'\"\\{}$:.\0٣²é"])
        with contextlib.suppress(InputError):
            valued += isinstance(scope().text("".join(text)), str)
    assert valued > rounds / 10


def test_properties_follow_java_and_hadoop():
    text = (
        "\ufeff# note\r\n! note\r\na : 1\r\nb ${a}\\\r\n   2\r\nc\\ d=\\u0141${b}/${YEAR}\r\ne=${c d}${late}\r\nf=${f}"
    )
    properties = Properties(parse_properties(text.encode()))
    assert dict(properties) == {"a": "1", "b": "12", "c d": "Ł12/${YEAR}", "e": "${c d}${late}", "f": "${f}"}
    assert [properties.lacks(name) for name in ("c d", "e", "f")] == [set(), {"late"}, {"f"}]
    assert properties.with_given({"a": "${typed}"}).lacks("b") == set()
    with pytest.raises(InputError, match="without end: a, b, a"):
        Properties({"a": "${b}", "b": "${a}"})["a"]
    with pytest.raises(InputError, match="grows past"):
        Properties({f"p{n}": f"${{p{n + 1}}}" * 10 for n in range(12)})["p0"]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("--conf a=1 2 --verbose", ["--conf", "a=1 2", "--verbose"]),
        ('--conf a="1  --b" \n --queue="q r"', ["--conf", "a=1  --b", "--queue", "q r"]),
        ('--conf a=1 b="2 3"', ["--conf", 'a=1 b="2 3"']),
        ("--conf a=${odd} --name ${odd}", ["--conf", f"a={VALUES['odd']}", "--name", VALUES["odd"]]),
        ("--conf a=${quoted}", ["--conf", "a=x.Y"]),
        ("${more} --conf a=1 ${blank} ${more}", ["--conf", "m=1 2", "--conf", "a=1", "--conf", "m=1 2"]),
    ],
)
def test_spark_options(written, expected):
    assert spark_options(scope(more='--conf m="1 2"', quoted='"x.Y"'), written) == expected


def test_java_options():
    words = shell_words(scope(more="-Xmx1g -Db='1 2'"), "-Da=${odd} ${more} '-Dc=$X y'")
    assert words == [f"-Da={VALUES['odd']}", "-Xmx1g", "-Db=1 2", "-Dc=$X y"]
