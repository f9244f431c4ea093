"""Work out what a browser would send for a form, as the HTML standard describes it."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from lxml import etree

from pipeline.core.errors import InputError

#: An lxml element.
Element = Any
_Fields = dict[str, list[str]]

_BUTTON_TYPES = ("submit", "image", "button", "reset")


class Submission(NamedTuple):
    """The request that a form makes. `action` is as the page has it."""

    action: str
    is_post: bool
    fields: dict[str, str | list[str]]


def submission(
    page: Any, values: Mapping[str, Any], selector: str | Element | None, button: str | None
) -> Submission:
    """Fill in the form that a selector names, or else the only one with the fields in `values`."""
    form = _choose(page, values, selector)
    controls = _controls_of(form)
    fields: _Fields = {}
    for control in controls:
        if control.get("name") and not _is_button(control):
            fields.setdefault(control.get("name"), []).extend(_values_of(control))
    pressed = _pressed(form, controls, values, button)
    if pressed.get("type", "").lower() == "image":
        prefix = f"{pressed.get('name')}." if pressed.get("name") else ""
        fields |= {f"{prefix}x": ["0"], f"{prefix}y": ["0"]}
    elif pressed.get("name"):
        fields.setdefault(pressed.get("name"), []).append(pressed.get("value", ""))
    for name, value in values.items():
        fields[name] = _given(
            [each for each in controls if each.get("name") == name], form, name, value
        )

    def setting(name: str) -> str:
        return str(pressed.get(f"form{name}", form.get(name, ""))).strip()

    return Submission(
        action=setting("action"),
        is_post=setting("method").lower() == "post",
        fields={name: own[0] if len(own) == 1 else own for name, own in fields.items() if own},
    )


def _choose(page: Any, values: Mapping[str, Any], selector: str | Element | None) -> Element:
    is_text = selector is None or isinstance(selector, str)
    found: Any = page.css(selector or "form") if is_text else [selector]
    owners = (each.xpath("ancestor-or-self::form") for each in found if not isinstance(each, str))
    forms = list(dict.fromkeys(owner[-1] for owner in owners if owner))
    all_forms = ", ".join(map(_named, page.css("form"))) or "no form"
    if not forms:
        raise InputError(f"{selector or 'form'!r} matches no form; the page has {all_forms}")
    fitting = [form for form in forms if _names_in(form).issuperset(values)]
    if len(fitting) == 1 or len(forms) == 1:
        return (fitting or forms)[0]
    problem = "several forms fit" if fitting else f"no form has the fields {', '.join(values)}"
    raise InputError(f"{problem}; give a selector for one of {all_forms}")


def _named(form: Element) -> str:
    """Return a selector for a form, with its line in the page."""
    name = next((each for each in ("id", "name", "action") if form.get(each)), None)
    selector = f"form[{name}={form.get(name)[:80]!r}]" if name else "form"
    return f"{selector} (line {form.sourceline} of the page)"


def _controls_of(form: Element) -> list[Element]:
    """Return the controls that are not disabled, also those elsewhere that name the form."""
    return [
        control
        for control in form.getroottree().iter("input", "select", "textarea", "button")
        if _belongs_to(control, form)
        and not control.xpath("@disabled or ancestor::fieldset[@disabled] or ancestor::template")
    ]


def _belongs_to(control: Element, form: Element) -> bool:
    if control.get("form") is not None:
        return bool(control.get("form") == form.get("id"))
    return next(control.iterancestors("form"), None) is form


def _names_in(form: Element) -> set[str]:
    return {control.get("name") for control in _controls_of(form)} - {None}


def _is_button(control: Element) -> bool:
    return control.tag == "button" or control.get("type", "").lower() in _BUTTON_TYPES


def _pressed(
    form: Element, controls: list[Element], values: Mapping[str, Any], label: str | None
) -> Element:
    """Return the button with this name, value or text, or one in `values`, or else the first."""
    buttons = [
        each
        for each in filter(_is_button, controls)
        if each.get("type", "").lower() not in ("button", "reset")
    ]
    if label is None:
        named = [each for each in buttons if each.get("name") in values]
        exact = [each for each in named if each.get("value") == values[each.get("name")]]
        return next(iter(exact + named + buttons), etree.Element("button"))
    for each in buttons:
        if label in (each.get("name"), each.get("value"), _text_of(each)):
            return each
    known = ", ".join(repr(_text_of(b) or b.get("value") or b.get("name")) for b in buttons)
    raise InputError(f"{_named(form)} has no button {label!r}; it has {known or 'none'}")


def _values_of(control: Element) -> Iterator[str]:
    kind = control.get("type", "").lower()
    if control.tag == "select":
        options = control.xpath(".//option")
        chosen = [each for each in options if each.get("selected") is not None]
        if control.get("multiple") is None:
            chosen = chosen[-1:] or [each for each in options if each.get("disabled") is None][:1]
        yield from (_option_value(each) for each in chosen if each.get("disabled") is None)
    elif control.tag == "textarea":
        yield (control.text or "").removeprefix("\n").replace("\n", "\r\n")
    elif kind in ("checkbox", "radio"):
        if control.get("checked") is not None:
            yield control.get("value", "on")
    elif kind != "file":
        yield control.get("value", "")


def _given(controls: list[Element], form: Element, name: str, value: Any) -> list[str]:
    """Return what is sent for a value that the user gave. An option may be named by its label."""
    if not controls:
        names = sorted(_names_in(form))
        near = difflib.get_close_matches(str(name), names, n=1)
        hint = f"did you mean {near[0]!r}?" if near else f"it has {', '.join(names) or 'none'}"
        raise InputError(f"{_named(form)} has no field {name!r}; {hint}")
    if value and controls[0].get("type", "").lower() == "password":
        raise InputError(f"a task is stored, so give {name!r} by --login or an on_login hook")
    if value is None or value is False:
        return []
    if value is True:
        return [controls[-1].get("value", "on")]
    options = [option for control in controls for option in control.iter("option")]
    meanings = {_text_of(each): _option_value(each) for each in options}
    meanings |= {_option_value(each): _option_value(each) for each in options}
    texts = map(str, value if isinstance(value, list | tuple) else [value])
    return [meanings.get(text, text) for text in texts]


def _option_value(option: Element) -> str:
    return str(option.get("value", _text_of(option)))


def _text_of(element: Element) -> str:
    return " ".join("".join(element.itertext()).split())
