"""What pydantic found wrong, in words that follow a field's name."""

from pydantic_core import ErrorDetails

# In place of pydantic's messages, which speak of inputs, dictionaries and validation.
_WORDING = {
    "missing": "is required",
    "extra_forbidden": "is not a known field",
    "string_too_short": "must have at least {min_length:,} character(s)",
    "string_too_long": "must have at most {max_length:,} character(s)",
    "too_short": "must have at least {min_length:,} item(s)",
    "too_long": "must have at most {max_length:,} item(s)",
    "greater_than": "must be more than {gt}",
    "greater_than_equal": "must be at least {ge}",
    "less_than": "must be less than {lt}",
    "less_than_equal": "must be at most {le}",
    "string_pattern_mismatch": "must match the pattern {pattern}",
    **dict.fromkeys(("literal_error", "enum"), "must be {expected}"),
    **dict.fromkeys(("string_type", "string_unicode"), "must be text"),
    **dict.fromkeys(("int_type", "int_parsing", "int_parsing_size", "int_from_float"), "must be a whole number"),
    **dict.fromkeys(("float_type", "float_parsing", "finite_number"), "must be a number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "must be true or false"),
    **dict.fromkeys(("dict_type", "model_type", "model_attributes_type"), "must be an object"),
    **dict.fromkeys(("list_type", "tuple_type"), "must be a list"),
    **dict.fromkeys(("uuid_type", "uuid_parsing"), "must be an id"),
}


def in_words(fault: ErrorDetails) -> str:
    if wording := _WORDING.get(fault["type"]):
        said = wording.format_map(fault.get("ctx", {}))
        return said.replace("(s)", "" if " 1 " in said else "s") if "(s)" in wording else said
    return fault["msg"].removeprefix("Value error, ").replace("Input should", "must")
