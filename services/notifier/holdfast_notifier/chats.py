"""A message as the request that Slack, Teams, Discord or a generic webhook takes.

Each chat gets the text in a place where it reads no markup. What still looks like a link or a
call to everyone is broken up, since clients find those in plain text too.
"""

import base64
import hashlib
import hmac
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import msgspec

from holdfast_common.kube.objects import Json
from holdfast_notifier.messages import Message
from holdfast_notifier.sending import Credentials, Request

_LINK_OR_PING = re.compile(r"(?i):(?=//)|(?<=www)\.|@(?=here|channel|everyone|[!&]?\d{5})")
_URGENCY = _RED, _AMBER, _GREEN = 0xC62828, 0xF9A825, 0x2E7D32
_COLOURS = {"Failed": _RED, "RolledBack": _RED, "Recovered": _GREEN, "Deployed": _GREEN}


def _plain(text: str) -> str:
    printable = "".join(char if char.isprintable() else " " for char in text)
    return _LINK_OR_PING.sub(lambda found: f"[{found[0]}]", printable)


def _within(lines: list[str], limit: int) -> str:
    """Join lines. If they are too long, the last one stays, since it has the command."""
    rest, last = "\n".join(lines[:-1]), lines[-1][: limit // 2]
    room = limit - len(last) - 2
    return f"{rest if len(rest) <= room else rest[:room] + '…'}\n{last}".strip()


def _slack(message: Message, credentials: Credentials, now: float) -> Request:
    def escaped(text: str) -> str:
        return _plain(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")

    def section(text: str) -> Json:
        return {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}

    title = escaped(message.title)
    body = {
        "text": title,
        "blocks": [section(title), section(_within(list(map(escaped, message.lines)), 3000))],
        **dict.fromkeys(("mrkdwn", "link_names", "unfurl_links", "unfurl_media"), False),
        "parse": "none",
    }
    return Request.of(credentials.address, body)


def _teams(message: Message, credentials: Credentials, now: float) -> Request:
    def block(text: str, **style: str) -> Json:
        """Unlike a TextBlock, a TextRun reads no Markdown."""
        run = {"type": "TextRun", "text": _plain(text), **style}
        return {"type": "RichTextBlock", "inlines": [run]}

    blocks = [block(message.title, weight="Bolder"), *map(block, message.lines)]
    card = {"type": "AdaptiveCard", "version": "1.4", "body": blocks}
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return Request.of(credentials.address, {"type": "message", "attachments": [attachment]})


def _discord(message: Message, credentials: Credentials, now: float) -> Request:
    text = _within([_plain(line).replace("`", "'") for line in message.lines], 4000)
    embed = {
        "title": re.sub(r"([_*~|`\\\[\]])", r"\\\1", _plain(message.title))[:256],
        "description": f"```\n{text}\n```",
        "color": min((_COLOURS.get(event, _AMBER) for event in message.counts), key=_URGENCY.index),
    }
    # Without `wait`, a message that Discord drops is no error.
    address = credentials.address.update_query(wait="true")
    return Request.of(address, {"embeds": [embed], "allowed_mentions": {"parse": []}})


def _webhook(message: Message, credentials: Credentials, now: float) -> Request:
    """Sign the message as Standard Webhooks does. Its id stays the same when it is retried."""
    body = {
        "type": "Summary" if message.is_summary else message.notices[0].event,
        "title": message.title,
        "text": "\n".join(message.lines),
        "counts": message.counts,
        "events": message.notices,
    }
    encoded = msgspec.json.encode(body)
    name, time = f"msg_{hashlib.sha256(encoded).hexdigest()[:32]}", str(int(now))
    headers = {"webhook-id": name, "webhook-timestamp": time}
    if token := credentials.token:
        is_encoded = token.startswith("whsec_")
        key = (
            base64.b64decode(token.removeprefix("whsec_") + "==") if is_encoded else token.encode()
        )
        signature = hmac.digest(key, f"{name}.{time}.".encode() + encoded, "sha256")
        headers["webhook-signature"] = f"v1,{base64.b64encode(signature).decode()}"
    return Request(credentials.address, encoded, headers)


class Chat(NamedTuple):
    """A type of Notifier that takes messages."""

    request: Callable[[Message, Credentials, float], Request]
    #: The seconds between two messages that its documented rate limit asks for.
    pause: float


CHATS: Mapping[str, Chat] = {
    "Slack": Chat(_slack, 1.0),
    "Teams": Chat(_teams, 0.25),
    "Discord": Chat(_discord, 0.5),
    "Webhook": Chat(_webhook, 0.0),
}
