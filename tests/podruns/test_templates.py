import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podwire.podruns import templates
from tests.podruns import written


def filled(text, inputs=None, **stage):
    run = written.run(written.stage(**stage), inputs=inputs or {})
    pieces = templates.Values(run, run.spec.stages[0], "batch").split(text)
    slots = {"index": 7, "attempt": 2, "pod": "the-pod"}
    return templates.Filler([templates.for_the_kubelet(pieces)]).fill(slots)[0]


def as_the_kubelet_expands(text, variables):
    result, position = "", 0
    while position < len(text):
        pair, close = text[position : position + 2], text.find(")", position)
        if pair == "$$":
            result, position = result + "$", position + 2
        elif pair == "$(" and close > 0:
            result += variables.get(text[position + 2 : close], text[position : close + 1])
            position = close + 1
        else:
            result, position = result + text[position], position + 1
    return result


def test_every_name_is_filled_in():
    text = "{{.run}} {{.stage}} {{.namespace}} {{.index}} {{.attempt}} {{.pod}} {{.inputs.a-b.c}}"
    assert filled(text, {"a-b.c": "x"}) == "resize work batch 7 2 the-pod x"


def test_spaces_and_capitals_do_not_matter_except_in_an_inputs_name():
    assert filled("{{ .Index }}{{$.Inputs.A}}{{.inputs.a}}", {"A": "x", "a": "y"}) == "7xy"


@pytest.mark.parametrize("prefix", ["s3://out", "s3://out/"])
def test_each_index_has_its_own_output_prefix(prefix):
    assert filled("{{.outputPrefix}}", outputPrefix=prefix, array={"size": 9}) == "s3://out/7"
    assert filled("{{.outputPrefix}}", outputPrefix=prefix) == prefix


@pytest.mark.parametrize("text", ['{"a": {"b": {}}}', "{index}", "{{ name }}", "{{.index", "${X}"])
def test_other_braces_are_left_alone(text):
    assert filled(text) == text


def test_braces_can_be_written():
    assert filled('{{"{{"}}.Names}}') == "{{.Names}}"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("{{.indx}}", "unknown template name 'indx': did you mean 'index'"),
        ("{{.inputs.widht}}", "did you mean 'inputs.width'"),
        ("{{.index | printf}}", "unknown template name"),
        ("{{.outputPrefix}}", "the stage has no outputPrefix"),
        ("{{.inputs.width}}" * 200, "longer than the 128 KiB"),
    ],
)
def test_a_wrong_template_is_refused(text, problem):
    with pytest.raises(ValueError, match=problem):
        filled(text, {"width": "9" * 1000})


def test_a_value_is_not_filled_in_again():
    assert filled("{{.inputs.a}}", {"a": "{{.index}} {pod} \\1"}) == "{{.index}} {pod} \\1"


def test_a_value_cannot_read_a_variable_but_the_author_can():
    inputs = {"a": "$(KEY)", "b": "(KEY)", "c": "$HOME"}
    text = filled("$(KEY) {{.inputs.a}} ${{.inputs.b}} {{.inputs.c}} $(V{{.index}})", inputs)
    assert text == "$(KEY) $$(KEY) $$(KEY) $HOME $(V7)"


TRICKY = st.lists(
    st.sampled_from(["$", "(", ")", "K", "$(K)", "{", "}", "{{.run}}", "é"]), max_size=8
).map("".join)


@settings(max_examples=400)
@given(
    TRICKY, TRICKY, st.sampled_from(["", "$", " ", "(", "$$ "]), st.sampled_from(["", "(K)", "$ "])
)
def test_the_program_gets_each_value_as_it_was_given(first, second, before, after):
    text = filled(
        f"{before}{{{{.inputs.a}}}}{{{{.inputs.b}}}}{after}", {"a": f"{first}(", "b": f"{second}$"}
    )
    expected = f"{before.replace('$$', '$')}{first}({second}${after}"
    assert as_the_kubelet_expands(text, {"K": "secret"}) == expected


@given(TRICKY.filter(lambda value: ")" not in value))
def test_a_value_inside_a_shell_substitution_arrives_as_it_was_given(value):
    text = filled("$(cat {{.inputs.a}})", {"a": value})
    assert as_the_kubelet_expands(text, {"K": "secret"}) == f"$(cat {value})"


@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from(["{{", "}}", "{", "}", ".", "$", "(", '"', " ", "index", "0", "!r"])
    ).map("".join)
)
def test_any_text_is_refused_or_changes_only_where_it_has_a_template(text):
    try:
        result = filled(text)
    except ValueError as error:
        assert "unknown template name" in str(error)
    else:
        assert result == text or ("7" in result and "index" in text) or '"{{"' in text
