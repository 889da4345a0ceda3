from math_constants import OUTPUT, module_text


def test_the_constants_are_what_the_generator_writes():
    assert OUTPUT.read_text() == module_text(), "run tools/math_constants.py"
