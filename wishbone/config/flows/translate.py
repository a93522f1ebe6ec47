"""Turns the actions of recipes into modules, and their `input` keys into routes."""

from collections.abc import Callable
from functools import partial

from wishbone.actor.errors import unknown
from wishbone.config.document import Document
from wishbone.config.draft import Draft, Ends, Mistake, literal
from wishbone.config.flows import effects, sources, steps
from wishbone.config.flows.custom import find_action
from wishbone.config.flows.section import Section
from wishbone.config.formats import Pacing
from wishbone.config.problems import Problem

Action = Callable[[Draft, Section], Ends]

_SOURCES: dict[str, Action] = {
    "alarm": sources.alarm,
    "cron": sources.cron,
    "readfile": sources.readfile,
    "tail": sources.tail,
    "timer": sources.timer,
    "watchdog": sources.watchdog,
}
_LISTENERS: dict[str, Action] = {
    "adodb": effects.adodb,
    "append_variable_by_time": steps.append_variable_by_time,
    "buffer": steps.buffer,
    "check_if": steps.check_if,
    "check-if": steps.check_if,
    "check_url_for_200": effects.check_url_for_200,
    "command": effects.command,
    "count": steps.count,
    "filter": steps.filter_,
    "get_url": effects.get_url,
    "hash": steps.hash_,
    "log": effects.log,
    "mail": effects.mail,
    "mail_if_response_error": effects.mail_if_response_error,
    "pass_on_interval": steps.pass_on_interval,
    "restart": effects.restart,
    "substring": steps.substring,
}


def translate(recipes: list[Document], pacing: Pacing) -> Draft:
    draft = Draft(recipes[0].root.file)
    sections = {
        name: Section(name, keys, recipe.root.at(name))
        for recipe in recipes
        for name, keys in recipe.value.items()
        if name != "configuration"
    }
    actions = _SOURCES | _LISTENERS | {"webserver": partial(effects.webserver, cycle=pacing.cycle)}
    ends: dict[str, Ends] = {}
    for step in partial(_add, actions=actions, pacing=pacing), partial(_listen, known=sections):
        for section in sections.values():
            draft.begin(section.name, section.place)
            try:
                step(draft, section, ends)
            except Mistake as mistake:
                draft.problems.append(Problem(section.place.at(mistake.key), f"[{section.name}] {mistake}"))
    return draft


def _add(draft: Draft, section: Section, ends: dict[str, Ends], *, actions: dict[str, Action], pacing: Pacing) -> None:
    if not (action_type := section.get("type")):
        raise Mistake("has no type; write it as type = ...")
    if action_type in actions:
        made = actions[action_type](draft, section)
    elif code := find_action(action_type):
        settings = {key: value and literal(section.get(key)) for key, value in section.keys.items()}
        arguments = {
            "action": literal(code),
            "name": literal(section.name),
            "configuration": settings,
            "cycle": pacing.cycle,
        }
        made = draft.chain(draft.add("", "process.action", arguments))
    else:
        raise Mistake(unknown("type", action_type, actions), "type")
    if pacing.pause and made.outlet:
        made = draft.join(made, draft.chain(draft.add("pace", "flow.throttle", {"window": pacing.pause})))
    ends[section.name] = made


def _listen(draft: Draft, section: Section, ends: dict[str, Ends], *, known: dict[str, Section]) -> None:
    if section.name not in ends or section.get("type") in _SOURCES:
        return
    inlet = ends[section.name].inlet
    assert inlet
    senders = dict.fromkeys(name.strip() for name in section.get("input").split(",") if name.strip())
    for sender in senders:
        if sender not in known and sender != "None" and section.get("type") in (*_LISTENERS, "webserver"):
            raise Mistake(f"listens to an {unknown('action', sender, known)}", "input")
        if outlet := sender in ends and ends[sender].outlet:
            # A webserver and a custom action want to know who sent.
            if section.get("type") not in _LISTENERS:
                naming = draft.set("sender", ("tmp.sender", literal(sender)))
                draft.route(outlet, f"{naming}.inbox")
                outlet = f"{naming}.outbox"
            draft.route(outlet, inlet)
