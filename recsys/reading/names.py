"""The usual names of a log's columns."""

from rlbuf.core.roles import simplified


def _ids(nouns: str) -> str:
    return " ".join(noun + end for noun in nouns.split() for end in ("id", "idx", "key"))


_USERS = "customer visitor reviewer member account client listener reader viewer buyer person"
_ITEMS = "movie product video book song track article news game anime film recipe business app"

# role -> groups of names, best first. Two columns from one group are equally likely.
_GROUPS = {
    "user": [
        _ids("user") + " uid",
        "user",
        _ids(_USERS),
        _USERS + " username",
        "sessionid session",
    ],
    "item": [
        _ids("item") + " iid",
        "item",
        _ids(_ITEMS) + " asin isbn sku stockcode",
        _ITEMS + " parentasin itemname",
        _ids("artist content post ad") + " artist",
    ],
    "rating": [
        "rating ratings",
        "userrating bookrating movierating stars overall reviewscore reviewrating",
        "score rate",
    ],
    "time": [
        "timestamp timestampms timems ts unixtime unixtimestamp unixreviewtime epoch",
        "datetime eventtime eventtimestamp ratedat",
        "time",
        "createdat created reviewtime",
        "date eventdate ratingdate reviewdate invoicedate",
    ],
    "click": ["isclick click clicked isclicked"],
    "long_view": ["longview islongview"],
    "like": ["islike like liked isliked"],
    "comment": ["iscomment commented", "comment"],
    "forward": ["isforward forward forwarded", "isshare share shared"],
    "follow": ["isfollow follow followed"],
    "hate": ["ishate hate hated", "isdislike dislike disliked", "returned isreturned refunded"],
    "propensity": ["propensity propensityscore pscore"],
    "request": ["requestid request slateid impressionid"],
    "position": ["position slot", "pos"],
    "event": ["event eventtype eventname", "behavior behaviour behaviortype interactiontype"],
}
NAMES = {role: [set(group.split()) for group in groups] for role, groups in _GROUPS.items()}
RESPONSES = ("click", "long_view", "like", "comment", "forward", "follow", "hate")
FIGURES = ("rating", *RESPONSES, "propensity", "position")
"""The roles whose columns hold numbers. All but the first two are passed over if they do not."""
# These play a part only if their cells bear it out. Of each list, the first that does is taken.
_LABELS = (
    "label target y converted conversion purchased purchase bought ordered relevant relevance "
    "watched listened played viewed read completed engaged interacted accepted recommended "
    "positive vote thumbs feedback response outcome interaction"
)
LABELS = [start + name for name in _LABELS.split() for start in ("", "is", "has", "was")]
QUANTITIES = ["quantity", "qty"]
_KINDS = "action interaction activity feedback transaction reaction engagement response label"
_KINDS += " thumbs vote"
KINDS = [*(name + end for name in _KINDS.split() for end in ("type", "", "name")), "type", "kind"]
CLOCKS = "timeofday localtime ordertime clicktime clock hourmin hour hourofday minute".split()  # noqa: SIM905
IN_SESSION = "timeframe seq seqno sequence step eventindex addtocartorder".split()  # noqa: SIM905
# What only a header would say, in a log or in a side table.
HEADINGS = {"id", "title", "name", "genres"}.union(*(g for gs in NAMES.values() for g in gs))


def fitting(role: str, names: list[str]) -> set[int]:
    """The positions of the columns that could play this role."""
    return {i for i, name in enumerate(names) if any(simplified(name) in g for g in NAMES[role])}


def is_header_of_a_log(names: list[str]) -> bool:
    """A table with none is taken for a log."""
    return not names or all(fitting(role, names) for role in ("user", "item"))
