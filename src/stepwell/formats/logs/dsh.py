"""DeepSeek Harness session logs: a header, then events."""

from stepwell.formats import dsh
from stepwell.formats.fields import Raw, kind, mapping, mappings, string
from stepwell.formats.logs.log import COMPACTIONS, OTHER_RECORDS, Log
from stepwell.tower.message import CLIP_MARK

_MESSAGES = {
    "tool/result",
    *(f"{name}/message" for name in ("user", "assistant", "system", "developer", "steering")),
}


def recognises(records: list[Raw]) -> bool:
    return any(
        (kind(record) in _MESSAGES and "data" in record)
        or (kind(record) == "session" and "createdAt" in record)
        for record in records
    )


def read(records: list[Raw]) -> Log:
    log = Log("dsh")
    header: Raw = {}
    inbox: dict[str, Raw] = {}
    parent = next((dsh.parent_of(record) for record in records if kind(record) == "session"), "")
    for event in records:
        data = mapping(event.get("data"))
        log.note_time(event.get("time"))
        if kind(event) == "request/context":
            log.note_window(data.get("contextWindow"))
            log.name_provider(data.get("provider"))
        if kind(event) == "request/header":
            header = mapping(data.get("header"))
        elif kind(event) in _MESSAGES:
            with log.skipping_malformed():
                _add(log, event, data.get("message", data), inbox, parent)
        else:
            if kind(event) == "agent/inbox/spliced":
                inbox |= {
                    string(raw.get("id")): raw for raw in mappings(data.get("inserted")) if raw.get("id")
                }
            log.skipped[OTHER_RECORDS] += 1
    log.add_system(header.get("system"), header.get("tools"))
    log.name_model(mapping(header.get("config")).get("model"))
    log.name_provider(mapping(header.get("config")).get("provider"))
    return log


def _add(log: Log, event: Raw, raw: Raw, inbox: dict[str, Raw], parent: str) -> None:
    message = dsh.read(raw, parent)
    # A message that Stepwell clipped as it came in is whole only in the inbox's event.
    if (whole := inbox.pop(string(raw.get("id")), None)) and CLIP_MARK.search(message.text):
        message = dsh.read(whole, parent)
    replaces = mapping(event.get("surfaceOp")).get("op") == "replace"
    if kind(event) == "system/message" and (replaces or not log.system):
        log.system = message.text
    elif not replaces:
        log.add(message)
        log.name_model(mapping(raw.get("source") or raw.get("provenance")).get("model"))
    elif not log.messages:
        log.add_summary(message)
    else:
        # A checkpoint, or a pruned copy of a message that is in the log already.
        log.skipped[COMPACTIONS] += 1
